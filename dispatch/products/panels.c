#include "dispatch/products/panels.h"

#include "dispatch/workspace.h"

/* ---- Laying out ---- */

static lq_section section_of_scales(const lq_panel_layout *l, lq_type type, bool is_shared) {
    if (!type) return (lq_section){0};
    const int64_t blocks = l->cols ? blocks_touched(l->first_col, l->cols, l->block.width) : 0;
    const int64_t bytes = bytes_of(type, blocks);
    return (lq_section){
        type, scale_unit(type), 0, is_shared, bytes, round_up(bytes, scale_unit(type)), 0, 0};
}

static void place_alone(lq_panel_layout *l, lq_section *section) {
    const int64_t nr = l->kernels->nr;
    const int64_t rows =
        section->is_shared ? divide_up(l->rows, l->block.height) : round_up(l->rows, nr);
    section->offset = reserve(&l->bytes, rows, section->padded_bytes);
    if (l->bytes < INT64_MAX && rows) section->panel_bytes = nr * section->padded_bytes;
}

static lq_head head_for(const lq_panel_layout *l, int64_t cols) {
    const lq_type type = l->codes.type;
    const int nr = l->kernels->nr;
    lq_head head = {type, l->scale.type, l->shift.type,
                    .blocks = (int)divide_up(cols, l->block.width)};
    const int stored = has_sub_factors(type) ? 1 : head.blocks;
    head.shifts_at = nr * (int)round_up(bytes_of(head.scale_type, stored), 2);
    head.sub_factors_at = head.shifts_at + nr * (int)bytes_of(head.shift_type, stored);
    head.bytes =
        head.sub_factors_at + nr * sub_factor_count(type) * gguf_formats[type].sub_bits / 8;
    return head;
}

static void place_with_heads(lq_panel_layout *l) {
    const int64_t nr = l->kernels->nr, before_last = (l->cols - 1) / STRETCH;
    l->head = head_for(l, STRETCH);
    l->last_head = head_for(l, l->cols - before_last * STRETCH);
    l->codes.panel_bytes =
        before_last * l->head.bytes + l->last_head.bytes + nr * l->codes.padded_bytes;
    l->codes.offset = reserve(&l->bytes, divide_up(l->rows, nr), l->codes.panel_bytes);
}

/* A stretch must hold a whole number of pairs of blocks. Wider blocks have too few scales to
 * matter. */
static bool can_have_heads(const lq_operand *w) {
    const int64_t width = w->block.width;
    if (is_gguf(w->values.type)) return w->cols;
    return codes_of(w->values.type) && width < w->cols && STRETCH / 2 % width == 0;
}

lq_panel_layout lq_lay_out(const lq_panel_kernels *kernels, lq_operand_form form,
                           const lq_operand *w, lq_part part, int64_t start, bool is_kept) {
    lq_panel_layout l = {kernels,  form,     part.rows,      part.cols,         w->block,
                         part.row, part.col, .bytes = start, .is_kept = is_kept};
    const int64_t height = w->block.height;
    const bool is_shared =
        part.rows == w->rows && height > 1 && (height % kernels->nr == 0 || height >= w->rows);
    l.scale = section_of_scales(&l, w->scale.type, is_shared);
    l.shift = section_of_scales(&l, w->shift.type, is_shared);
    l.codes = (lq_section){.type = w->values.type,
                           .unit = form.unit,
                           .flip = form.flip,
                           .row_bytes = l.cols * form.bits / 8,
                           .padded_bytes = round_up(l.cols, LONG_RUN) * form.bits / 8};
    if (is_kept && !is_shared && can_have_heads(w)) {
        place_with_heads(&l);
        return l;
    }
    /* The codes come last, so widen_scales may read a little too far. */
    place_alone(&l, &l.scale);
    place_alone(&l, &l.shift);
    place_alone(&l, &l.codes);
    return l;
}

/* ---- Packing and unpacking ---- */

static void move_bytes(const lq_panel_layout *l, bool packs, const lq_panel_rows *rows,
                       uint8_t *panel) {
    if (packs)
        l->kernels->pack(rows, panel);
    else
        l->kernels->unpack(panel, rows);
}

/* Where a section lies in a stretch with this head. */
static int64_t start_in_stretch(const lq_panel_layout *l, const lq_section *section,
                                const lq_head *head) {
    return section == &l->codes ? head->bytes : section == &l->shift ? head->shifts_at : 0;
}

/* Moves one section of a panel, given its rows. */
static void move_section(const lq_panel_layout *l, const lq_section *section, bool packs,
                         lq_panel_rows *rows, int64_t panel, uint8_t *matrix) {
    if (is_gguf(section->type)) {
        lq_gguf_rows blocks = {
            .cols = l->cols, .head = &l->head, .last_head = &l->last_head, .form = l->form};
        memcpy((void *)blocks.rows, (void *)rows->rows, sizeof blocks.rows);
        if (packs)
            l->kernels->pack_gguf(&blocks, matrix + panel_offset(section, panel));
        else
            l->kernels->unpack_gguf(matrix + panel_offset(section, panel), &blocks);
        return;
    }
    rows->unit = section->unit;
    rows->flip = section->flip;
    rows->is_kept = l->is_kept && section == &l->codes;
    int64_t offset = panel_offset(section, panel);
    if (l->head.bytes) {
        /* A short last stretch goes apart, as its head may be shorter than the others. */
        const int64_t before_last = l->cols / STRETCH;
        const int64_t piece =
            bytes_of(section->type, section == &l->codes ? STRETCH : l->head.blocks);
        const int64_t first = column_offset(l, panel, 0);
        rows->piece_shift = __builtin_ctzll(piece);
        rows->gap = column_offset(l, panel, STRETCH) - first - piece * l->kernels->nr;
        rows->bytes = rows->padded_bytes = before_last * piece;
        move_bytes(l, packs, rows, matrix + first + start_in_stretch(l, section, &l->head));
        if (l->cols % STRETCH == 0) return;
        rows->start = rows->bytes;
        offset = column_offset(l, panel, before_last * STRETCH) +
                 start_in_stretch(l, section, &l->last_head);
    }
    rows->bytes = section->row_bytes - rows->start;
    rows->padded_bytes = section->padded_bytes - rows->start;
    move_bytes(l, packs, rows, matrix + offset);
}

/* `from` has a row for each `height` rows of the matrix, and starts with that of the panel's first. */
static void pack_section(const lq_panel_layout *l, const lq_section *section, lq_grid from,
                         int64_t height, int64_t panel, uint8_t *matrix) {
    const int64_t nr = l->kernels->nr, first = l->first_row + panel * nr;
    if (!section->row_bytes || !from.data) return;
    if (section->is_shared) {
        uint8_t *to = matrix + section->offset + first / height * section->padded_bytes;
        if (first % height == 0) memcpy(to, from.data, (size_t)section->row_bytes);
        return;
    }
    /* A short last panel repeats its last row. */
    lq_panel_rows rows = {0};
    const int64_t last = min_i64(nr, l->rows - panel * nr) - 1;
    for (int64_t i = 0, inside = first % height; i < nr; i++) {
        rows.rows[i] = from.data;
        if (i < last && ++inside == height) {
            inside = 0;
            from.data += from.stride;
        }
    }
    move_section(l, section, true, &rows, panel, matrix);
}

void lq_pack_panel(const lq_panel_layout *l, const lq_operand *from, int64_t panel,
                   uint8_t *matrix) {
    pack_section(l, &l->codes, from->values, 1, panel, matrix);
    pack_section(l, &l->scale, from->scale, l->block.height, panel, matrix);
    pack_section(l, &l->shift, from->shift, l->block.height, panel, matrix);
}

/* Row i of `to` comes from row first + i * height of the matrix. */
static void unpack_section(const lq_panel_layout *l, const lq_section *section,
                           const uint8_t *matrix, int64_t first, int64_t height, int64_t count,
                           lq_grid to) {
    const int64_t nr = l->kernels->nr;
    if (!to.data || !section->row_bytes) return;
    for (int64_t i = 0; section->is_shared && i < count; i++)
        memcpy(to.data + i * to.stride,
               matrix + section->offset + (first / height + i) * section->padded_bytes,
               (size_t)section->row_bytes);

    /* Rows that aren't next to each other in the panel go one at a time. */
    for (int64_t i = 0; !section->is_shared && i < count;) {
        const int64_t row = first + i * height;
        const int64_t taken = height == 1 ? min_i64(nr - row % nr, count - i) : 1;
        lq_panel_rows rows = {0};
        for (int64_t j = 0; j < taken; j++) rows.rows[row % nr + j] = to.data + i++ * to.stride;
        move_section(l, section, false, &rows, row / nr, (uint8_t *)matrix);
    }
}

void lq_unpack_rows(const lq_panel_layout *l, const uint8_t *matrix, int64_t first_row,
                    const lq_operand *w) {
    const int64_t height = l->block.height, block_rows = divide_up(w->rows, height);
    unpack_section(l, &l->scale, matrix, first_row, height, block_rows, w->scale);
    unpack_section(l, &l->shift, matrix, first_row, height, block_rows, w->shift);
    unpack_section(l, &l->codes, matrix, first_row, 1, w->rows, w->values);
}
