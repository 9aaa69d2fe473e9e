/* Few rows of f32 times a strip of weights, which are decoded in registers. */
#include <math.h>

#include "kernels/matrix/passes.h"
#include "kernels/matrix/weights.h"

/* The vectors of a batch that share a scale. */
enum { RUN_VECTORS = BATCH > (int)FLOAT_RUN ? FLOAT_RUN / LANES : 4 };

INLINE words read_batch(lq_codec codec, decoder *state, const uint8_t *source) {
    return codec == CODEC_INT8 ? (words){0} : read_weights(codec, state, source);
}

INLINE vf batch_at(lq_codec codec, const decoder *state, words batch, const uint8_t *source,
                   int v) {
    return codec == CODEC_INT8 ? load_int8(source).v[v] : weights_at(codec, state, batch, v);
}

/* Where a pass has got to. */
typedef struct {
    const uint8_t *w[STRIP_ROWS], *scales[STRIP_ROWS], *a[MOST_A_ROWS];
    const uint16_t *block_of;
    int64_t offset, col; /* in w's bytes, and in a's columns */
} cursor;

INLINE vf scale_at(const cursor *at, int r, int v) {
    return f32_splat(
        load_f32(at->scales[r], at->block_of[(uint64_t)at->col / FLOAT_RUN + v / RUN_VECTORS]));
}

INLINE vf a_at(const cursor *at, int i, int v) {
    return f32_load(at->a[i] + (at->col + v * LANES) * WORD);
}

/* With one row of a, it is cheapest to scale the sum of each run. */
INLINE void step_one_row(lq_codec codec, decoder *state, const cursor *at, vf sums[][MOST_A_ROWS]) {
    UNROLLED for (int r = 0; r < STRIP_ROWS; r++) {
        const uint8_t *source = at->w[r] + at->offset;
        words batch = read_batch(codec, state, source);
        UNROLLED for (int first = 0; first < 4; first += RUN_VECTORS) {
            vf run = batch_at(codec, state, batch, source, first) * a_at(at, 0, first);
            UNROLLED for (int v = first + 1; v < first + RUN_VECTORS; v++) run =
                f32_fma(batch_at(codec, state, batch, source, v), a_at(at, 0, v), run);
            sums[r][0] = f32_fma(run, scale_at(at, r, first), sums[r][0]);
        }
    }
}

/* With more, it is cheapest to scale the weights. */
INLINE void step_rows(lq_codec codec, decoder *state, const cursor *at, int a_rows,
                      vf sums[][MOST_A_ROWS]) {
    words batches[PASS_ROWS];
    UNROLLED for (int r = 0; r < PASS_ROWS; r++) batches[r] =
        read_batch(codec, state, at->w[r] + at->offset);
    UNROLLED for (int v = 0; v < 4; v++) {
        UNROLLED for (int r = 0; r < PASS_ROWS; r++) {
            vf weights =
                batch_at(codec, state, batches[r], at->w[r] + at->offset, v) * scale_at(at, r, v);
            UNROLLED for (int i = 0; i < a_rows; i++) sums[r][i] =
                f32_fma(weights, a_at(at, i, v), sums[r][i]);
        }
    }
}

__attribute__((cold, noinline)) static void mark_nans(const lq_strip *strip) {
    int nan_code = format_of(strip->codec).nan_code;
    size_t count = (size_t)(strip->end - strip->start);
    for (int r = 0; r < STRIP_ROWS; r++) {
        if (!memchr(strip->w[r], nan_code, count) && !memchr(strip->w[r], nan_code | 0x80, count))
            continue;
        for (int64_t i = 0; i < strip->a_rows; i++) strip->sums[i][r] = NAN;
    }
}

INLINE void multiply_pass(const lq_strip *strip, lq_codec codec, strip_pass pass,
                          lq_prefetch *ahead) {
    decoder state = make_decoder(codec);
    cursor at = {.block_of = strip->w_scales.block_of};
    vf sums[STRIP_ROWS][MOST_A_ROWS];
    UNROLLED for (int r = 0; r < pass.rows; r++) {
        at.w[r] = strip->w[pass.row + r];
        at.scales[r] = strip->w_scales.rows[pass.row + r];
        UNROLLED for (int i = 0; i < pass.a_rows; i++) sums[r][i] = f32_splat(0);
    }
    UNROLLED for (int i = 0; i < pass.a_rows; i++) at.a[i] =
        strip->a + a_row_of(strip, pass, i) * strip->a_stride;

    for (at.col = strip->start; at.col < strip->end;
         at.col += BATCH, at.offset += bytes_of(codec, BATCH)) {
        prefetch_next(ahead, pass.rows * bytes_of(codec, BATCH));
        if (pass.a_rows == 1)
            step_one_row(codec, &state, &at, sums);
        else
            step_rows(codec, &state, &at, pass.a_rows, sums);
    }
    add_sums(strip, pass, sums, missing_factor(codec));
    if (RARELY(vi_any(u8_subs(state.watch, u8_splat(0xFE))))) mark_nans(strip);
}

static void multiply_strip(const lq_strip *strip) {
    switch (strip->codec) {
    case CODEC_E4M3: multiply_passes(strip, CODEC_E4M3); break;
    case CODEC_E5M2: multiply_passes(strip, CODEC_E5M2); break;
    case CODEC_HIF8: multiply_passes(strip, CODEC_HIF8); break;
    case CODEC_E2M1: multiply_passes(strip, CODEC_E2M1); break;
    case CODEC_INT4: multiply_passes(strip, CODEC_INT4); break;
    default: multiply_passes(strip, CODEC_INT8); break;
    }
}

static void arrange(lq_codec codec, float *values, int64_t count) {
    uint8_t columns[FLOAT_RUN];
    bool in_order = true;
    for (int i = 0; i < FLOAT_RUN; i++) {
        columns[i] = (uint8_t)column_at(codec, i);
        in_order &= columns[i] == i;
    }
    for (float *run = values; !in_order && run < values + count; run += FLOAT_RUN) {
        float stored[FLOAT_RUN];
        memcpy(stored, run, sizeof stored);
        UNROLLED for (int i = 0; i < FLOAT_RUN; i++) run[i] = stored[columns[i]];
    }
}

const lq_strip_kernels LQ_KERNELS = {BATCH, arrange, multiply_strip};
