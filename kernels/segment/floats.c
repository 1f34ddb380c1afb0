/* Chooses how a column of floats becomes integers. */
#include "segment/floats.h"

#include <stdlib.h>

#include "segment/draft.h"

enum { ALP_SAMPLE = 256, EXCEPTION_BITS = 96 };

/* Bits a value that `alp` would take on the sample. */
static double alp_cost(const double *sample, size_t count, uint8_t alp) {
    double scale = alp_scale(alp);
    int64_t least = INT64_MAX, greatest = INT64_MIN, digits;
    size_t exceptions = 0;
    for (size_t i = 0; i < count; i++) {
        if (alp_digits(sample[i], alp, scale, &digits))
            least = MIN(least, digits), greatest = MAX(greatest, digits);
        else exceptions++;
    }
    return (exceptions < count ? bit_width(greatest - least) : 0) +
           (double)exceptions * EXCEPTION_BITS / count;
}

static bool choose_alp(Draft *draft, bool single) {
    double sample[ALP_SAMPLE], best = single ? 28 : 56;
    size_t used = 0;
    for (size_t piece = 0, count; (count = draft_load_sample(draft, piece)); piece++)
        for (size_t i = 0; i < count; i += SAMPLE_ROWS / ALP_SAMPLE)
            if (!flag_at(draft->vector, i)) sample[used++] = draft->vector->real[i];
    bool found = false;
    for (uint8_t places = 0; used && places <= ALP_MOST_PLACES; places++)
        for (int multiply = 0; multiply < 2; multiply++) {
            /* Multiplying decodes faster, so it is tried first and wins a tie. */
            uint8_t alp = places | (multiply ? 0 : ALP_MULTIPLY) | (single ? ALP_SINGLE : 0);
            double cost = alp_cost(sample, used, alp);
            if (cost < best) best = cost, draft->entry.alp = alp, found = true;
        }
    return found;
}

typedef struct {
    int64_t stored;
    size_t row;
} Exception;

static int by_stored(const void *left, const void *right) {
    const Exception *a = left, *b = right;
    return (a->stored > b->stored) - (a->stored < b->stored);
}

/* Values without digits become the entries of a dictionary, numbered on from the largest digits. */
static void store_exceptions(Draft *draft, const Buffer *list, int64_t *stored, Buffer *lookup) {
    Exception *exceptions = (Exception *)list->bytes;
    size_t count = list->size / sizeof(Exception);
    if (count) qsort(exceptions, count, sizeof(Exception), by_stored);
    for (size_t i = 0; i < count; i++) {
        if (!i || exceptions[i].stored != exceptions[i - 1].stored) {
            *PUSH(lookup, double) = double_of_stored(exceptions[i].stored);
            draft->entry.entries++;
        }
        stored[exceptions[i].row] = draft->entry.first_entry + draft->entry.entries - 1;
    }
}

void encode_floats(Draft *draft, int64_t *stored, Buffer *lookup) {
    ColumnEntry *entry = &draft->entry;
    bool single = draft->table->layouts[draft->column].bytes == 4;
    bool alp = draft->rows >= WORTH_SAMPLING && choose_alp(draft, single);
    entry->mapping = alp ? MAPPING_ALP : single ? MAPPING_SINGLE_BITS : MAPPING_DOUBLE_BITS;
    uint8_t form = entry->alp;
    double scale = alp_scale(form);
    Buffer exceptions = {scratch_heap()};
    int64_t least = INT64_MAX, greatest = INT64_MIN, most_digits = INT64_MIN;
    for (size_t at = 0; at < draft->rows; at += VECTOR_ROWS) {
        size_t count = draft_load(draft, at);
        const Vector *vector = draft->vector;
        for (size_t i = 0; i < count; i++) {
            if (flag_at(vector, i)) continue;
            double value = vector->real[i];
            least = MIN(least, float_rank(value));
            greatest = MAX(greatest, float_rank(value));
            if (!alp)
                stored[at + i] = single ? single_to_stored((float)value) : double_to_stored(value);
            else if (alp_digits(value, form, scale, &stored[at + i]))
                most_digits = MAX(most_digits, stored[at + i]);
            else *PUSH(&exceptions, Exception) = (Exception){double_to_stored(value), at + i};
        }
    }
    if (least <= greatest) entry->bounds = (Span){least, greatest};
    if (!alp) return;
    entry->first_entry = most_digits + 1;
    store_exceptions(draft, &exceptions, stored, lookup);
}
