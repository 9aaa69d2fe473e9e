/* The same bytes on every CPU: each back end on each machine must give these digests. The products
 * are left out where they may differ: matmul, and FlatQuant on the portable back end. */
#include <inttypes.h>

#include "support/suite.h"

static const uint64_t recorded[MATMUL] = {
    [CAST] = 0x0C353701FFCFE81C,
    [BLOCK_QUANT] = 0x9D663323F4403A52,
    [BLOCK_DEQUANT] = 0x8FF39F8F3E6A0F6A,
    [MX_QUANT] = 0xF31253881C628AE2,
    [GROUPED_QUANT_MAX] = 0xBF499DE8F3948018,
    [ANTI_QUANT] = 0x4307F1C6C71B16A4,
    [QUANT] = 0x63676D78E130795F,
    [AMCT_QUANT] = 0x2E9A0742881C7FE1,
    [AMCT_WEIGHT_QUANT] = 0xED0AED3E7A494F61,
    [AMCT_ANTI_QUANT] = 0xB0114E0B3B33907E,
    [AMCT_DEQUANT] = 0xA63E4ABC54184824,
    [FLAT_QUANT] = 0x7FB3EE22E14522A1,
    [FLAT_TRANSFORM] = 0xFF7A29EF044D45D3,
};

/* FNV-1a over elements rather than bytes, so that byte order doesn't count. All NaNs are one. */
static uint64_t add_to_digest(uint64_t digest, const lq_tensor *t) {
    for (int64_t i = 0, count = is_present(t) ? count_of(t) : 0; i < count; i++) {
        digest = (digest ^ (isnan(get(t, i)) ? UINT64_MAX : get_bits(t, i))) * 0x100000001B3u;
        digest ^= digest >> 32;
    }
    return digest;
}

/* LQ_ISA_AUTO stands for the reference. */
static void check_digest(operator_id op, lq_isa isa) {
    uint64_t digest = 0xCBF29CE484222325u;
    seed(op);
    for (int i = 0; i < (is_flat(op) ? 24 : 100); i++) {
        call c = random_call(op, i % 25 ? 1500 : 16000);
        isa ? invoke_plainly(&c, isa) : compute_reference(&c);
        digest = add_to_digest(add_to_digest(digest, &c.t[Y]), &c.t[Y_SCALE]);
        free_scratch();
    }
    if (digest != recorded[op])
        fail_msg("%s on %s has digest 0x%016" PRIX64, operator_name(op),
                 isa ? lq_isa_name(isa) : "the reference", digest);
}

static void digest(operator_id op) {
    if (op == MATMUL) skip();
    check_digest(op, LQ_ISA_AUTO);
    FOR_EACH_BACK_END (isa) {
        lq_context context = context_of((host){.threads = 1}, isa);
        lq_isa in_use;
        assert_int_equal(lq_isa_in_use(&context, &in_use, NULL), LQ_OK);
        assert_int_equal(in_use, isa);
        if (!is_flat(op) || isa != LQ_ISA_PORTABLE) check_digest(op, isa);
    }
}

SUITE(TEST_EACH_OPERATOR(digest))
