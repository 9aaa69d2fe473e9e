#include "support/spoil.h"

call spoilt, valid;
lq_context spoilt_context;

call full_call(operator_id op) {
    call full = typical_call(op, 6, 256);
    lq_tensor *t = full.t;
    if (op == MATMUL) {
        t[X] = TENSOR(LQ_INT8, 10, 256);
        t[SCALE] = TENSOR(LQ_F32, 10, 1);
        t[W] = TENSOR(LQ_E4M3, 3, 6, 256);
        t[W_SCALE] = TENSOR(LQ_F32, 3, 6, 2);
    }
    if (op == BLOCK_QUANT || op == BLOCK_DEQUANT || op == GROUPED_QUANT_MAX || op == MATMUL) {
        t[GROUPS] = TENSOR(LQ_INT64, 3);
        SET(&t[GROUPS], 2, 2, (double)t[X].shape[0]);
    }
    if (op == BLOCK_DEQUANT) t[SCALE] = new_block_scale(&t[X], &t[GROUPS], 1, 128, LQ_F32);
    if (op == GROUPED_QUANT_MAX) t[SCALE] = TENSOR(LQ_F32, 3);
    if (op == AMCT_DEQUANT) t[SCALE] = TENSOR(LQ_UINT64, 256);
    if (op == AMCT_WEIGHT_QUANT) t[OFFSET] = TENSOR(LQ_INT8, 1, 256);
    if (op == QUANT || op == ANTI_QUANT) {
        t[SCALE] = TENSOR(LQ_F32, 1, 256);
        t[OFFSET] = TENSOR(LQ_F32, 1, 256);
    }
    if (op == LINEAR) {
        t[X] = TENSOR(LQ_INT8, 10, 256);
        t[SCALE] = TENSOR(LQ_F32, 10, 8);
        t[W] = TENSOR(LQ_INT4, 3, 6, 256);
        t[W_SCALE] = TENSOR(LQ_F32, 3, 6, 2);
        t[W_SHIFT] = TENSOR(LQ_F32, 3, 6, 2);
        t[W_TENSOR_SCALE] = TENSOR(LQ_F32, 18);
        t[BIAS] = TENSOR(LQ_F32, 3, 6);
        t[EXPERT_IDS] = TENSOR(LQ_INT64, 10, 4);
    }
    if (op == ATTENTION) {
        t[X] = TENSOR(LQ_F32, 5, 12, 16);
        t[KEYS] = TENSOR(LQ_INT8, 9, 3, 16);
        t[VALUES] = TENSOR(LQ_HIF8, 9, 3, 24);
        t[KEY_SCALE] = TENSOR(LQ_F32, 9, 3);
        t[VALUE_SCALE] = TENSOR(LQ_F32, 9, 3);
        t[CELLS] = TENSOR(LQ_INT32, 7);
        t[MASK] = TENSOR(LQ_F16, 5, 7);
        t[SINKS] = TENSOR(LQ_F32, 12);
    }
    if (converts_weight(op)) {
        t[W_SHIFT] = TENSOR(LQ_F32, 6, 2);
        t[W_TENSOR_SCALE] = TENSOR(LQ_F32, 6);
    }
    if (op == FEEDBACK_QUANT) {
        t[W_TENSOR_SCALE] = filled(TENSOR(LQ_F32, 1), 1);
        t[CELLS] = TENSOR(LQ_INT32, 256);
        for (int i = 0; i < 256; i++) put(&t[CELLS], i, i);
    }
    if (is_flat(op)) t[CHANNEL_SCALE] = TENSOR(LQ_F32, 256);
    if (op == NV_QUANT) {
        full.search = true;
        t[IMPORTANCE] = TENSOR(LQ_F32, 256);
    }
    add_outputs(&full, t[Y].type);
    return full;
}

void start_from(call model) {
    spoilt_context = (lq_context)LQ_CONTEXT_DEFAULTS;
    spoilt = valid = stage(&model, &model, (layout){.after_guard = true}, &spoilt_context);
}

void expect_refusal(lq_status status, const char *words) {
    void *before[SLOTS];
    for (slot s = 0; s < SLOTS; s++) {
        int64_t bytes = lq_tensor_bytes(&valid.t[s]);
        before[s] = bytes > 0 ? memcpy(scratch(bytes), valid.t[s].data, bytes) : NULL;
    }
    lq_error error = {""};
    lq_status got = invoke(&spoilt, &spoilt_context, &error);
    if (got != status)
        FAIL_CALL(&spoilt, "status %d, not %d for %s: %s", got, status, words, error.message);
    for (const char *word = words; *word; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        if (!has_word(error.message, word, length))
            FAIL_CALL(&spoilt, "\"%s\" should have the words: %s", error.message, words);
        word += length;
    }
    assert_null(strchr(error.message, '\n'));
    assert_int_equal(invoke(&spoilt, &spoilt_context, NULL), status);
    for (slot s = 0; s < SLOTS; s++)
        if (before[s])
            assert_memory_equal(valid.t[s].data, before[s], lq_tensor_bytes(&valid.t[s]));
}
