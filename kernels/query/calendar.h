/* The proleptic Gregorian calendar. Years are counted from March, which puts the leap day last, and
 * from an era so far back that every count is positive. */
#pragma once

#include "runtime/base.h"

enum { ERA_YEARS = 400, ERA_DAYS = 146097, MARCH_0000_TO_1970 = 719468 };
#define ERAS_BACK ((uint64_t)1 << 36)
/* Beyond these the functions are not defined. Any 64-bit count of seconds lies within. */
#define MOST_DAYS ((int64_t)1 << 50)
#define MOST_YEARS ((int64_t)1 << 42)

typedef struct {
    int64_t year;
    int month, day;
} Date;

INLINE Date date_of_days(int64_t days) {
    uint64_t quarters = 4 * ((uint64_t)days + MARCH_0000_TO_1970 + ERAS_BACK * ERA_DAYS) + 3;
    uint64_t century = quarters / ERA_DAYS;
    uint32_t in_century = quarters % ERA_DAYS | 3, in_year = in_century % 1461 / 4;
    uint32_t month = (5 * in_year + 2) / 153, day = in_year - (153 * month + 2) / 5 + 1;
    bool next_year = month >= 10;
    return (Date){century * 100 + in_century / 1461 + next_year - ERAS_BACK * ERA_YEARS,
                  next_year ? month - 9 : month + 3, day};
}

/* A month outside 1 to 12 carries into the year. */
INLINE int64_t month_start(int64_t year, int64_t month) {
    uint64_t months = ((uint64_t)year + ERAS_BACK * ERA_YEARS) * 12 + month - 3,
             years = months / 12;
    uint64_t days =
        years * 365 + years / 4 - years / 100 + years / 400 + (153 * (months % 12) + 2) / 5;
    return days - MARCH_0000_TO_1970 - ERAS_BACK * ERA_DAYS;
}
