/* Packing GGUF's blocks into a panel, and getting them back. A stretch of each row is taken apart
 * into bytes, which are transposed like any other rows and then packed into bit fields. */
#include "codecs/gguf_blocks.h"
#include "kernels/products/bit_fields.h"
#include "kernels/products/entries.h"
#include "kernels/products/strips.h"

_Static_assert((int)STRETCH == (int)K_BLOCK, "a stretch must be one block of the K types");

typedef struct {
    gguf_parts rows[NR];
    _Alignas(VECTOR_BYTES) uint8_t transposed[STRETCH * NR];
} stretch_scratch;

/* Between `count` transposed bytes of each row, and their bit fields. */
INLINE void move_fields_of(int bits, gguf_direction direction, int unit, int64_t count,
                           uint8_t *transposed, uint8_t *packed) {
    const int64_t slab_bytes = (int64_t)unit * NR;
    for (int64_t first = 0; first < count / unit; first += 8) {
        const int steps = (int)min_i64(8, count / unit - first);
        for (int64_t at = 0; at < slab_bytes; at += VECTOR_BYTES) {
            uint8_t *bytes = transposed + first * slab_bytes + at;
            uint8_t *slabs = packed + first * bits / 8 * slab_bytes + at;
            if (direction == SPLIT) store_fields(bits, bytes, steps, slabs, slab_bytes);
            UNROLLED_FOR (int64_t step = 0; step < 8; step++) {
                if (direction == JOIN && step < steps)
                    vi_store(bytes + step * slab_bytes, load_fields(bits, slabs, slab_bytes, step));
            }
        }
    }
}

static void move_fields(int bits, gguf_direction direction, int unit, int64_t count,
                        uint8_t *transposed, uint8_t *packed) {
    UNROLLED_FOR (int each = 2; each <= 8; each++) {
        if (each == bits && each != 7)
            move_fields_of(each, direction, unit, count, transposed, packed);
    }
}

/* Between one array of each row's parts, which starts at byte `offset`, and its place in a panel.
 * It moves `count` bytes of each row, as numbers of `bits` bits. */
static void move_array(gguf_direction direction, stretch_scratch *s, size_t offset, int64_t count,
                       lq_operand_form form, uint8_t *packed) {
    const int64_t whole = round_up(count, VECTOR_BYTES);
    lq_panel_rows rows = {.bytes = whole, .padded_bytes = whole, .unit = form.unit};
    rows.flip = form.flip & ((1 << form.bits) - 1);
    for (int i = 0; i < NR; i++) rows.rows[i] = (uint8_t *)&s->rows[i] + offset;
    if (direction == SPLIT) PER_TIER(lq_pack)(&rows, s->transposed);
    move_fields(form.bits, direction, form.unit, count, s->transposed, packed);
    if (direction == JOIN) PER_TIER(lq_unpack)(s->transposed, &rows);
}

static void move_arrays(gguf_direction direction, const lq_head *head, lq_operand_form form,
                        int64_t cols, stretch_scratch *s, uint8_t *stretch) {
    const int subs = sub_factor_count(head->weights);
    move_array(direction, s, offsetof(gguf_parts, factors), head->sub_factors_at / NR,
               (lq_operand_form){.bits = 8, .unit = 2}, stretch);
    if (subs)
        move_array(direction, s, offsetof(gguf_parts, sub_factors), subs,
                   (lq_operand_form){.bits = gguf_formats[head->weights].sub_bits, .unit = 4},
                   stretch + head->sub_factors_at);
    move_array(direction, s, offsetof(gguf_parts, codes), cols, form, stretch + head->bytes);
}

INLINE void move_panel(gguf_direction direction, const lq_gguf_rows *g, uint8_t *panel) {
    const lq_type type = g->head->weights;
    stretch_scratch s;
    memset(&s, 0, sizeof s);
    for (int64_t col = 0; col < g->cols; col += STRETCH) {
        const int64_t cols = min_i64(STRETCH, g->cols - col), at = stored_bytes(type, col);
        const lq_head *head = col + STRETCH < g->cols ? g->head : g->last_head;
        if (direction == JOIN) move_arrays(JOIN, head, g->form, cols, &s, panel);
        for (int i = 0; i < NR; i++) {
            if (direction == SPLIT) /* the rows are too many for the CPU's own prefetching */
                prefetch((uintptr_t)g->rows[i] + at + stored_bytes(type, 2 * STRETCH), STRETCH);
            if (g->rows[i]) move_blocks(type, direction, g->rows[i] + at, cols, &s.rows[i]);
        }
        if (direction == SPLIT) move_arrays(SPLIT, head, g->form, cols, &s, panel);
        panel += head->bytes + cols * NR * g->form.bits / 8;
    }
}

void PER_TIER(lq_pack_gguf)(const lq_gguf_rows *from, uint8_t *panel) {
    move_panel(SPLIT, from, panel);
}

void PER_TIER(lq_unpack_gguf)(const uint8_t *panel, const lq_gguf_rows *to) {
    move_panel(JOIN, to, (uint8_t *)panel);
}
