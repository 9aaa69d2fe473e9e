#include "kernels/elementwise/table_cache.h"

#include "codecs/lookup/scaled_f16.h"

/* A set serves one pair of formats, one rounding and one largest value. Those for a format's own
 * largest value are permanent, and there are at most six. Those for a dst_type_max replace each
 * other. */
enum { SETS = 16, PERMANENT = 1 << 30 };
enum {
    SET_BYTES = HAS_WIDE_LOOKUP ? BF16_MANTISSAS * 2 * BF16_MANTISSAS : F16_MANTISSAS * BUCKETS
};

static _Alignas(CACHE_LINE) uint8_t sets[SETS][SET_BYTES];
static atomic_uint keys[SETS]; /* 0 while a set is empty or being built */
static atomic_int users[SETS];
static atomic_flag is_building = ATOMIC_FLAG_INIT;

INLINE float significand_of(float value) {
    return float_of((bits_of(value) & F32_MANTISSA) | power_of_two(0));
}

static void build_set(const lq_tile *tile, float largest, uint8_t *table) {
    const int bits = format_of(tile->from).mantissa_bits;
    for (uint32_t m = 0; m < 1U << bits; m++, table += table_bytes(tile)) {
        const float amax = float_of(power_of_two(0) | m << (23 - bits));
        const float divisor = significand_of(amax / significand_of(largest));
        if (tile->from == LQ_F16)
            build_f16_table(tile->to, divisor, table);
        else
            build_quotient_table(tile->to, tile->rounding, (table_scale){1, divisor}, table);
    }
}

static unsigned key_of(const lq_tile *tile, float largest) {
    const uint32_t mantissa = bits_of(largest) & F32_MANTISSA;
    const bool is_own = mantissa == (bits_of(format_of(tile->to).largest) & F32_MANTISSA);
    const unsigned kind =
        tile->to * 4 + (tile->from == LQ_F16) * 2 + (tile->rounding != ROUND_NEAREST);
    return (is_own ? PERMANENT : 0) | kind << 23 | mantissa;
}

/* A reader counts itself and then checks the key; take_place clears the key and then checks the
 * count. So at least one of them sees the other. */
static table_lease find_set(unsigned key) {
    for (int i = 0; i < SETS; i++) {
        if (atomic_load(&keys[i]) != key) continue;
        if (key & PERMANENT) return (table_lease){sets[i], NULL};
        atomic_fetch_add(&users[i], 1);
        if (atomic_load(&keys[i]) == key) return (table_lease){sets[i], &users[i]};
        atomic_fetch_sub(&users[i], 1);
    }
    return (table_lease){0};
}

/* Returns the place for a new set, or -1. Before it replaces a set, enough elements must have gone
 * without tables to pay for building them. So a program that keeps changing dst_type_max doesn't
 * spend its time on that. */
static int take_place(int64_t elements) {
    enum { WORTH_A_SET = 1 << 17 };
    static int next;
    static int64_t went_without;
    if (atomic_load(&keys[next]) && (went_without += elements) < WORTH_A_SET) return -1;
    went_without = 0;
    for (int tries = 0; tries < SETS; tries++) {
        const int i = next;
        next = (next + 1) % SETS;
        const unsigned key = atomic_load(&keys[i]);
        if (key & PERMANENT) continue;
        atomic_store(&keys[i], 0);
        if (atomic_load(&users[i]) == 0) return i;
        atomic_store(&keys[i], key);
    }
    return -1;
}

table_lease lease_tables(const lq_tile *tile, float largest) {
    if (!HAS_LOOKUP) return (table_lease){0};
    const unsigned key = key_of(tile, largest);
    table_lease lease = find_set(key);
    if (lease.tables || atomic_flag_test_and_set(&is_building)) return lease;
    lease = find_set(key); /* another thread may just have built it */
    const int place = lease.tables ? -1 : take_place(tile->rows * tile->cols);
    if (place >= 0) {
        build_set(tile, largest, sets[place]);
        atomic_store(&keys[place], key);
        lease = find_set(key);
    }
    atomic_flag_clear(&is_building);
    return lease;
}
