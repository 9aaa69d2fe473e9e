/* The same bytes on every CPU. A digest is a hash of the outputs of many seeded calls, and each back
 * end on each machine must give those below. Sums that may differ are left out: matmul's, linear's
 * with 8-bit or 16-bit float weights, and those of every product and of attention on the portable back end. */
#include <inttypes.h>

#include "support/frozen_attention.h"
#include "support/suite.h"

static call with_search(operator_id op, int64_t elements) {
    call c = frozen_call(op, elements);
    add_search(&c);
    return c;
}

static call with_channel_scale(operator_id op, int64_t elements) {
    call c = frozen_call(op, elements);
    add_channel_scale(&c);
    return c;
}

static call with_two_scales(operator_id op, int64_t elements) {
    call c = frozen_call(op, elements);
    add_e4m3_scales(&c);
    c.null_options = false;
    c.tensor_scale = random_f32(-20, 4);
    return c;
}

static call with_integer_weights(operator_id op, int64_t elements) {
    call c = frozen_call(op, elements);
    return multiplies_integers(&c) ? c : with_integer_weights(op, elements);
}

static lq_type any_gguf_type(void) { return between(LQ_Q4_0, LQ_GGUF_NVFP4); }

static call with_gguf_blocks(operator_id op, int64_t elements) {
    const lq_type type = any_gguf_type();
    const int64_t m = PICK(1, 1, 2, 3, 5, 9, 20), k = between(1, 600);
    if (op == CAST) return random_gguf_cast(type, 1 + elements / 1000, k);
    return random_gguf_linear(type, m, between(1, elements / 300), k);
}

static call any_attention(operator_id op, int64_t elements) {
    (void)op;
    return frozen_attention(elements);
}

static call in_any_scheme(operator_id op, int64_t elements) {
    return (void)op, any_feedback(elements > 10000 ? 35 : 2, between(1, 100));
}

static call in_q6_k(operator_id op, int64_t elements) {
    return (void)op, random_feedback(LQ_Q6_K, LQ_NO_TYPE, elements > 10000 ? 35 : 1, 256, 16);
}

typedef struct record {
    const char *name;
    operator_id op;
    call (*draw)(operator_id op, int64_t elements);
    uint64_t digest;
} record;

static record records[] = {
    {"cast", CAST, frozen_call, 0x0C353701FFCFE81C},
    {"block_quant", BLOCK_QUANT, frozen_call, 0x9D663323F4403A52},
    {"block_dequant", BLOCK_DEQUANT, frozen_call, 0x8FF39F8F3E6A0F6A},
    {"mx_quant", MX_QUANT, frozen_call, 0xF31253881C628AE2},
    {"grouped_quant_max", GROUPED_QUANT_MAX, frozen_call, 0xBF499DE8F3948018},
    {"anti_quant", ANTI_QUANT, frozen_call, 0x4307F1C6C71B16A4},
    {"quant", QUANT, frozen_call, 0x63676D78E130795F},
    {"amct_quant", AMCT_QUANT, frozen_call, 0x2E9A0742881C7FE1},
    {"amct_weight_quant", AMCT_WEIGHT_QUANT, frozen_call, 0xED0AED3E7A494F61},
    {"amct_anti_quant", AMCT_ANTI_QUANT, frozen_call, 0xB0114E0B3B33907E},
    {"amct_dequant", AMCT_DEQUANT, frozen_call, 0xA63E4ABC54184824},
    {"flat_quant", FLAT_QUANT, frozen_call, 0x7FB3EE22E14522A1},
    {"flat_transform", FLAT_TRANSFORM, frozen_call, 0xFF7A29EF044D45D3},
    {"nv_quant", NV_QUANT, frozen_call, 0x460147D18BA8EAE9},
    {"amax", AMAX, frozen_call, 0x3F8BECAF67E75F40},
    {"block_dequant/two_scales", BLOCK_DEQUANT, with_two_scales, 0x43F312445B7FDF9D},
    {"flat_quant/channel_scale", FLAT_QUANT, with_channel_scale, 0x45836534E3692CB1},
    {"flat_transform/channel_scale", FLAT_TRANSFORM, with_channel_scale, 0x562C26985553292E},
    {"cast/gguf", CAST, with_gguf_blocks, 0xA1A7CC872695D270},
    /* No formula fixes the bytes of these, so they change whenever the method does. */
    {"block_quant/search", BLOCK_QUANT, with_search, 0x90145F4E72D192A4},
    {"mx_quant/search", MX_QUANT, with_search, 0xA2C63566A56E285D},
    {"nv_quant/search", NV_QUANT, with_search, 0xB5BCEFDBEFD2B301},
    {"linear", LINEAR, with_integer_weights, 0x0BD15DC9AA6EAA6C},
    {"linear/gguf", LINEAR, with_gguf_blocks, 0xFC31DF6D2D14849C},
    {"feedback_quant", FEEDBACK_QUANT, in_any_scheme, 0x193EEF48EB048A4F},
    {"feedback_quant/q6_k", FEEDBACK_QUANT, in_q6_k, 0xD583033D4AB75C7B},
    {"attention", ATTENTION, any_attention, 0xE21D66EC51150C70},
};

/* FNV-1a over elements rather than bytes, so that byte order doesn't count. All NaNs are one. */
static uint64_t add_to_digest(uint64_t digest, const lq_tensor *t) {
    for (int64_t i = 0, count = is_present(t) ? count_of(t) : 0; i < count; i++) {
        const uint64_t bits = is_gguf(t->type) ? f32_bits((float)get(t, i)) : get_bits(t, i);
        digest = (digest ^ (isnan(get(t, i)) ? UINT64_MAX : bits)) * 0x100000001B3u;
        digest ^= digest >> 32;
    }
    return digest;
}

/* LQ_ISA_AUTO stands for the reference. */
static void check_digest(const record *r, lq_isa isa) {
    uint64_t digest = 0xCBF29CE484222325u;
    seed(r->op);
    for (int i = 0; i < (is_flat(r->op) ? 24 : 100); i++) {
        call c = r->draw(r->op, i % 25 ? 1500 : 16000);
        if (isa)
            invoke_plainly(&c, isa);
        else
            compute_reference(&c);
        for (slot s = Y; s < SLOTS; s++) digest = add_to_digest(digest, &c.t[s]);
        free_scratch();
    }
    if (digest != r->digest)
        fail_msg("%s on %s has digest 0x%016" PRIX64, r->name,
                 isa ? lq_isa_name(isa) : "the reference", digest);
}

static void check_record(void *data) {
    const record *r = data;
    if (r->draw != with_search && r->op != LINEAR && r->op != ATTENTION)
        check_digest(r, LQ_ISA_AUTO);
    FOR_EACH_BACK_END (isa) {
        lq_context context = plain_context(isa);
        lq_isa in_use;
        assert_int_equal(lq_isa_in_use(&context, &in_use, NULL), LQ_OK);
        assert_int_equal(in_use, isa);
        const bool has_sums = is_product(r->op) || r->op == ATTENTION || r->op == FEEDBACK_QUANT;
        if (!has_sums || isa != LQ_ISA_PORTABLE) check_digest(r, isa);
    }
}

int main(int argc, char **argv) {
    test tests[COUNT(records)];
    for (int i = 0; i < COUNT(records); i++)
        tests[i] = (test){.name = records[i].name, .run_with = check_record, .data = &records[i]};
    return run_suite(tests, COUNT(tests), argc, argv);
}
