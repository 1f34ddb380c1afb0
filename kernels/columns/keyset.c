#include "columns/keyset.h"

#include "runtime/hash.h"

/* A longer text is a pointer, then LONG_TEXT with its size and 32 bits of its hash. */
enum { INLINE_BYTES = 15, FIRST_SLOT_BITS = 8 };
#define LONG_TEXT (1ull << 63)

void key_shape_init(KeyShape *shape, Heap *heap, int count, const Form *forms,
                    const bool *nullable) {
    *shape = (KeyShape){count, forms, nullable, ALLOC(heap, int, count)};
    for (int key = 0; key < count; key++)
        if (nullable[key]) shape->null_words = key / 64 + 1;
    shape->words = shape->null_words;
    for (int key = 0; key < count; key++) {
        shape->offsets[key] = shape->words;
        shape->words += form_bytes(forms[key]) / 8;
        shape->has_text |= forms[key] == FORM_TEXT;
    }
}

void keyset_init(KeySet *set, Heap *heap, const KeyShape *shape, size_t stride,
                 const uint64_t *blank) {
    *set = (KeySet){shape, stride, blank, {heap}, .slot_bits = FIRST_SLOT_BITS, .texts = {heap}};
    set->slots = NEW(heap, uint64_t, 1 << FIRST_SLOT_BITS);
    set->probes = ALLOC(heap, uint64_t, VECTOR_ROWS * shape->words);
}

INLINE void spell_text(Text text, uint64_t *words) {
    if (text.size > INLINE_BYTES) {
        words[0] = (uintptr_t)text.bytes;
        words[1] = LONG_TEXT | (uint64_t)text.size << 32 | (uint32_t)hash_text(text);
    } else if (text.size >= 8) {
        words[0] = load_64(text.bytes);
        words[1] = load_64(text.bytes + text.size - 8) >> 8 >> (15 - text.size) * 8 |
                   (uint64_t)text.size << 56;
    } else {
        words[0] = load_partial(text.bytes, text.size);
        words[1] = (uint64_t)text.size << 56;
    }
}

INLINE Text spelled_text(const uint64_t *words) {
    if (words[1] & LONG_TEXT)
        return (Text){(const uint8_t *)(uintptr_t)words[0], (words[1] & ~LONG_TEXT) >> 32};
    return (Text){(const uint8_t *)words, words[1] >> 56};
}

INLINE void spell_key(KeySet *set, int key, const Vector *vector, const uint32_t *subset,
                      size_t count) {
    const KeyShape *shape = set->shape;
    size_t words = shape->words;
    Form form = shape->forms[key];
    uint64_t *restrict out = set->probes + shape->offsets[key];
#define AT (subset ? subset[i] : i)
    if (form == FORM_TEXT)
        for (size_t i = 0; i < count; i++) spell_text(vector->text[AT], out + i * words);
    else if (form == FORM_FLOAT)
        for (size_t i = 0; i < count; i++) out[i * words] = float_rank(vector->real[AT]);
    else if (form == FORM_NARROW && vector->form == FORM_NARROW)
        for (size_t i = 0; i < count; i++) out[i * words] = vector->narrow[AT];
    else
        for (size_t i = 0; i < count; i++) {
            int128 value = vector->form == FORM_WIDE ? vector->wide[AT] : vector->narrow[AT];
            memcpy(out + i * words, &value, form_bytes(form));
        }
    if (!vector->flagged || !shape->nullable[key]) return;
    size_t second = form_bytes(form) / 8 - 1;
    for (size_t i = 0; i < count; i++) {
        uint64_t null = vector->flags[AT] != 0;
        out[i * words] &= null - 1;
        out[i * words + second] &= null - 1;
        set->probes[i * words + key / 64] |= null << key % 64;
    }
#undef AT
}

/* `words` and `has_text` are the shape's, passed as constants where they are common. */
INLINE uint32_t hash_key(const KeyShape *shape, const uint64_t *key, int words, bool has_text) {
    uint64_t hash = 0;
    for (int i = 0; i < words; i++) {
        /* What may be a pointer is left out: the word after it has the text's hash. */
        bool skip = has_text && i + 1 < words && key[i + 1] & LONG_TEXT;
        if (skip && words > 2) {
            skip = false;
            for (int k = 0; k < shape->count; k++)
                skip |= shape->offsets[k] == i && shape->forms[k] == FORM_TEXT;
        }
        hash = hash_add(hash, skip ? 0 : key[i]);
    }
    return hash * 0xd6e8feb86659fd93 >> 32;
}

static bool same_long_keys(const KeyShape *shape, const uint64_t *a, const uint64_t *b) {
    if (memcmp(a, b, shape->null_words * 8)) return false;
    for (int key = 0; key < shape->count; key++) {
        const uint64_t *x = a + shape->offsets[key], *y = b + shape->offsets[key];
        Form form = shape->forms[key];
        if (form_bytes(form) == 16 && x[1] != y[1]) return false;
        if (x[0] == y[0]) continue;
        if (form != FORM_TEXT || !(x[1] & LONG_TEXT) ||
            !text_equal(spelled_text(x), spelled_text(y)))
            return false;
    }
    return true;
}

INLINE bool same_keys(const KeyShape *shape, const uint64_t *a, const uint64_t *b, int words,
                      bool has_text) {
    uint64_t different = 0;
    for (int i = 0; i < words; i++) different |= a[i] ^ b[i];
    return !different || (has_text && same_long_keys(shape, a, b));
}

/* Small tables stay sparse: a first probe that nearly always hits is worth more than the space. */
static size_t slots_for(size_t keys) { return MAX(MIN(keys * 16, CACHED_BYTES / 16), keys * 2); }

static void grow(KeySet *set, size_t wanted) {
    if (wanted >= 1u << 30) fail(FAIL_MEMORY_LIMIT, "more than a billion groups on one thread");
    unsigned bits = MAX(bit_width(MAX(slots_for(set->count), wanted * 3 / 2)), set->slot_bits + 1);
    uint64_t *slots = NEW(set->rows.heap, uint64_t, (size_t)1 << bits);
    for (size_t i = 0; i < (size_t)1 << set->slot_bits; i++) {
        if (!set->slots[i]) continue;
        size_t at = set->slots[i] >> (64 - bits);
        while (slots[at]) at = (at + 1) & low_bits(bits);
        slots[at] = set->slots[i];
    }
    heap_free(set->slots);
    set->slots = slots;
    set->slot_bits = bits;
}

static void keep_long_texts(KeySet *set, uint64_t *row) {
    for (int key = 0; key < set->shape->count; key++) {
        uint64_t *words = row + set->shape->offsets[key];
        if (set->shape->forms[key] != FORM_TEXT || !(words[1] & LONG_TEXT)) continue;
        Text text = spelled_text(words);
        words[0] = (uintptr_t)memcpy(arena_alloc(&set->texts, text.size), text.bytes, text.size);
    }
}

INLINE void probe_as(KeySet *set, const uint64_t *keys, size_t key_stride, size_t count,
                     uint32_t *restrict ids, bool add, int words, bool has_text) {
    const KeyShape *shape = set->shape;
    const size_t stride = set->stride, wrap = low_bits(set->slot_bits), shift = 32 - set->slot_bits;
    uint64_t *slots = set->slots, *rows = keyset_row(set, 0);
    uint32_t hashes[VECTOR_ROWS], known = set->count;
    const bool large = set->rows.size + wrap * 8 > CACHED_BYTES;
    for (size_t i = 0; i < count; i++) {
        hashes[i] = hash_key(shape, keys + i * key_stride, words, has_text);
        if (large) __builtin_prefetch(&slots[hashes[i] >> shift], 1, 2);
    }
    for (size_t i = 0; large && i < count; i++) {
        size_t at = hashes[i] >> shift;
        uint64_t first = slots[at], second = slots[(at + 1) & wrap];
        uint32_t likely = first >> 32 == hashes[i] ? first : second >> 32 == hashes[i] ? second : 1;
        __builtin_prefetch(rows + (size_t)(likely - 1) * stride, 1, 2);
    }
    for (size_t i = 0; i < count; i++) {
        const uint64_t *key = keys + i * key_stride;
        size_t at = hashes[i] >> shift;
        uint32_t id;
        for (;; at = (at + 1) & wrap) {
            uint64_t slot = slots[at];
            id = (uint32_t)slot - 1;
            if (!slot || (slot >> 32 == hashes[i] &&
                          same_keys(shape, key, rows + id * stride, words, has_text)))
                break;
        }
        if (add && id == NO_KEY) {
            uint64_t *row = rows + (id = known++) * stride;
            for (int k = 0; k < words; k++) row[k] = key[k];
            for (size_t k = words; k < stride; k++) row[k] = set->blank[k];
            if (has_text) keep_long_texts(set, row);
            slots[at] = (uint64_t)hashes[i] << 32 | known;
        }
        ids[i] = id;
    }
    if (add) set->rows.size = (set->count = known) * stride * 8;
}

INLINE void probe(KeySet *set, const uint64_t *keys, size_t key_stride, size_t count, uint32_t *ids,
                  bool add) {
    int words = set->shape->words;
    bool has_text = set->shape->has_text;
    if (words == 1) probe_as(set, keys, key_stride, count, ids, add, 1, false);
    else if (words == 2 && has_text) probe_as(set, keys, key_stride, count, ids, add, 2, true);
    else if (words == 2) probe_as(set, keys, key_stride, count, ids, add, 2, false);
    else probe_as(set, keys, key_stride, count, ids, add, words, has_text);
}

void keyset_insert(KeySet *set, const Vector *const *keys, const uint32_t *subset, size_t count,
                   uint32_t *ids) {
    const KeyShape *shape = set->shape;
    if (slots_for(set->count) > (size_t)1 << set->slot_bits ||
        (set->count + count) * 4 > (size_t)3 << set->slot_bits)
        grow(set, set->count + count);
    buffer_reserve(&set->rows, count * set->stride * 8);
    if (shape->null_words) memset(set->probes, 0, count * shape->words * 8);
    for (int key = 0; key < shape->count; key++) {
        if (subset) spell_key(set, key, keys[key], subset, count);
        else spell_key(set, key, keys[key], NULL, count);
    }
    probe(set, set->probes, shape->words, count, ids, true);
}

void keyset_find(const KeySet *set, const KeySet *other, size_t first, size_t count,
                 uint32_t *ids) {
    probe((KeySet *)set, keyset_row(other, first), other->stride, count, ids, false);
}

void keyset_load(const KeySet *set, int key, const Rows *rows, Vector *out) {
    const KeyShape *shape = set->shape;
    out->form = shape->forms[key];
    out->flagged = shape->nullable[key];
    out->padded = true;
    for (size_t i = 0; i < rows->count; i++) {
        const uint64_t *row = keyset_row(set, row_at(rows, i)), *words = row + shape->offsets[key];
        switch (out->form) {
        case FORM_NARROW: out->narrow[i] = words[0]; break;
        case FORM_WIDE: memcpy(&out->wide[i], words, 16); break;
        case FORM_FLOAT: out->real[i] = float_of_rank(words[0]); break;
        case FORM_TEXT: out->text[i] = spelled_text(words);
        }
        if (out->flagged) out->flags[i] = row[key / 64] >> key % 64 & 1;
    }
}
