/* Arithmetic and aggregation on 64-bit lanes. */
#pragma once

INLINE uint64_t sum_lanes(vec lanes) {
    uint64_t words[4], total = 0;
    vec_store(words, lanes, 64);
    for (size_t i = 0; i < WORD_LANES; i++) total += words[i];
    return total;
}

INLINE void combine_lanes(Combine how, const int64_t *left, const int64_t *right, size_t count,
                          int64_t *out) {
    const vec one = vec_splat(1, 64);
    UNROLL
    for (size_t i = 0; i < count; i += WORD_LANES) {
        vec a = vec_load(left + i, 64), b = vec_load(right + i, 64);
        vec result = how == COMBINE_ADD           ? vec_add(a, b)
                     : how == COMBINE_SUBTRACT    ? vec_subtract(a, b, 64)
                     : how == COMBINE_MULTIPLY_32 ? vec_multiply_32(a, b)
                     : how == COMBINE_LESS        ? vec_and(one, vec_less(a, b))
                     : how == COMBINE_LESS_EQUAL  ? vec_clear(one, vec_less(b, a))
                                                  : vec_and(one, vec_equal(a, b, 64));
        vec_store(out + i, result, 64);
    }
}

static void combine(Combine how, const int64_t *a, const int64_t *b, size_t count, int64_t *out) {
    switch (how) {
    case COMBINE_ADD: combine_lanes(COMBINE_ADD, a, b, count, out); break;
    case COMBINE_SUBTRACT: combine_lanes(COMBINE_SUBTRACT, a, b, count, out); break;
    case COMBINE_MULTIPLY_32: combine_lanes(COMBINE_MULTIPLY_32, a, b, count, out); break;
    case COMBINE_LESS: combine_lanes(COMBINE_LESS, a, b, count, out); break;
    case COMBINE_LESS_EQUAL: combine_lanes(COMBINE_LESS_EQUAL, a, b, count, out); break;
    case COMBINE_EQUAL: combine_lanes(COMBINE_EQUAL, a, b, count, out); break;
    case COMBINE_MULTIPLY: /* none of these instruction sets multiplies 64-bit lanes */
        UNROLL
        for (size_t i = 0; i < count; i++) out[i] = (uint64_t)a[i] * (uint64_t)b[i];
    }
}

/* Reductions keep several registers going, so that one's latency hides behind the others. */
enum { CHAINS = 4 };

static int64_t sum(const int64_t *values, size_t count) {
    vec sums[CHAINS];
    UNROLL
    for (int k = 0; k < CHAINS; k++) sums[k] = vec_splat(0, 64);
    size_t i = 0;
    for (; i + CHAINS * WORD_LANES <= count; i += CHAINS * WORD_LANES) UNROLL
    for (int k = 0; k < CHAINS; k++)
        sums[k] = vec_add(sums[k], vec_load(values + i + k * WORD_LANES, 64));
    uint64_t total = sum_lanes(vec_add(vec_add(sums[0], sums[1]), vec_add(sums[2], sums[3])));
    for (; i < count; i++) total += values[i];
    return total;
}

static double sum_floats(const double *values, size_t count) {
    vec_real sums[CHAINS];
    UNROLL
    for (int k = 0; k < CHAINS; k++) sums[k] = vec_real_zero();
    size_t i = 0;
    for (; i + CHAINS * WORD_LANES <= count; i += CHAINS * WORD_LANES) UNROLL
    for (int k = 0; k < CHAINS; k++) sums[k] = vec_real_add(sums[k], values + i + k * WORD_LANES);
    double lanes[CHAINS * 4], total = 0;
    memcpy(lanes, sums, sizeof sums);
    for (size_t k = 0; k < CHAINS * WORD_LANES; k++) total += lanes[k];
    for (; i < count; i++) total += values[i];
    return total;
}

static void extremes(const int64_t *values, size_t count, int64_t *least, int64_t *greatest) {
    vec lows[CHAINS], highs[CHAINS];
    int64_t low = *least, high = *greatest, lanes[4];
    UNROLL
    for (int k = 0; k < CHAINS; k++) lows[k] = vec_splat(low, 64), highs[k] = vec_splat(high, 64);
    size_t i = 0;
    for (; i + CHAINS * WORD_LANES <= count; i += CHAINS * WORD_LANES) UNROLL
    for (int k = 0; k < CHAINS; k++) {
        vec value = vec_load(values + i + k * WORD_LANES, 64);
        lows[k] = vec_select(vec_less(value, lows[k]), value, lows[k]);
        highs[k] = vec_select(vec_less(highs[k], value), value, highs[k]);
    }
    UNROLL
    for (int k = 0; k < CHAINS; k++) {
        vec_store(lanes, lows[k], 64);
        for (size_t lane = 0; lane < WORD_LANES; lane++) low = MIN(low, lanes[lane]);
        vec_store(lanes, highs[k], 64);
        for (size_t lane = 0; lane < WORD_LANES; lane++) high = MAX(high, lanes[lane]);
    }
    for (; i < count; i++) low = MIN(low, values[i]), high = MAX(high, values[i]);
    *least = low;
    *greatest = high;
}
