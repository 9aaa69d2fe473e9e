/* What lq_weight_decode and lq_weight_encode promise, beyond their formulas. */
#include "support/spoil.h"
#include "support/suite.h"

static void scales_that_were_found_give_the_same_codes(void) {
    FOR_EACH (operator_id, op, BLOCK_QUANT, MX_QUANT, NV_QUANT) {
        for (int64_t i = by_effort(10, 100, 1000); i > 0; i--) {
            call found = random_call(op, 2000);
            if (found.t[X].rank < 2 || found.t[X].rank > 3 || argument(&found, GROUPS) ||
                found.round_mode == LQ_ROUND_HYBRID)
                continue;
            invoke_plainly(&found, LQ_ISA_AUTO);
            call given = new_call(WEIGHT_ENCODE);
            given.t[X] = found.t[X];
            given.t[W_SCALE] = found.t[Y_SCALE];
            given.t[W_TENSOR_SCALE] = found.t[Y_TENSOR_SCALE];
            given.t[Y] = found.t[Y];
            given.row_block = op == BLOCK_QUANT ? found.row_block : 1;
            given.col_block = op == BLOCK_QUANT ? found.col_block : op == MX_QUANT ? 32 : 16;
            check_outputs(&given, &given, PLAINLY);
            free_scratch();
        }
    }
}

static void shift_comes_before_tensor_scale(void) {
    call decode = plain_call(WEIGHT_DECODE, LQ_INT4, LQ_F32, 2, 2);
    SET(&decode.t[X], -8, 7, 1, 2);
    SET(&decode.t[W_SCALE], 2, -0.5);
    decode.t[W_SHIFT] = filled(TENSOR(LQ_F16, 2, 1), 3);
    decode.t[W_TENSOR_SCALE] = TENSOR(LQ_F32, 2);
    SET(&decode.t[W_TENSOR_SCALE], 10, 4);
    SET(&decode.t[Y], -130, 170, 10, 8);
    check_outputs(&decode, &decode, PLAINLY);

    call encode = decode;
    encode.op = WEIGHT_ENCODE;
    encode.t[X] = decode.t[Y];
    encode.t[Y] = decode.t[X];
    check_outputs(&encode, &encode, PLAINLY);
}

/* Long rows are cut between threads, and again for the tensor scale. */
static void gguf_types_need_no_scale(void) {
    FOR_EACH (lq_type, type, GGUF_TYPES) {
        call c = random_gguf_cast(type, 2, type % 4 ? 5000 : 140000);
        c.op = WEIGHT_DECODE;
        c.t[W_TENSOR_SCALE] = TENSOR(LQ_F32, 2);
        SET(&c.t[W_TENSOR_SCALE], 1, 0.3);
        check(&c, (conditions){.host = {SHUFFLED, 3, USUAL_MODE}});
        free_scratch();
    }
}

static void refusals(void) {
    FOR_EACH (operator_id, op, WEIGHT_DECODE, WEIGHT_ENCODE) {
        const slot codes = op == WEIGHT_DECODE ? X : Y;
        REFUSES(op, spoilt.row_block = -1, LQ_BAD_VALUE, "w_row_block_size -1");
        REFUSES(op, spoilt.col_block = 64, LQ_BAD_SHAPE, "w_scale");
        REFUSES(op, (spoilt.t[codes].type = LQ_INT4, spoilt.col_block = 129), LQ_BAD_VALUE,
                "w_col_block_size even");
    }
    REFUSES(WEIGHT_DECODE, spoilt.t[X].type = LQ_BF16, LQ_BAD_TYPE, "w_shift bf16");
    assert_int_equal(lq_weight_decode(NULL, NULL, &valid.t[Y], NULL), LQ_BAD_POINTER);
    assert_int_equal(lq_weight_encode(NULL, &valid.t[Y], NULL, NULL), LQ_BAD_POINTER);
}

SUITE(TEST(scales_that_were_found_give_the_same_codes), TEST(shift_comes_before_tensor_scale),
      TEST(gguf_types_need_no_scale), TEST(refusals))
