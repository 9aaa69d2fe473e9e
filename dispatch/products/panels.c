#include "dispatch/products/panels.h"

#include "dispatch/workspace.h"

static lq_section lay_out_scales(lq_panel_layout *l, lq_type type, bool is_shared) {
    if (!type) return (lq_section){0};
    const int64_t blocks = l->cols ? blocks_touched(l->first_col, l->cols, l->block.width) : 0;
    lq_section section = {.type = type,
                          .unit = scale_unit(type),
                          .is_shared = is_shared,
                          .row_bytes = bytes_of(type, blocks)};
    section.padded_bytes = round_up(section.row_bytes, section.unit);
    const int64_t rows =
        is_shared ? divide_up(l->rows, l->block.height) : round_up(l->rows, l->kernels->nr);
    section.offset = reserve(&l->bytes, rows, section.padded_bytes);
    return section;
}

lq_panel_layout lq_lay_out(const lq_panel_kernels *kernels, const lq_microkernel *microkernel,
                           const lq_operand *w, lq_part part, int64_t start) {
    lq_panel_layout l = {kernels,  part.rows, part.cols,     w->block,
                         part.row, part.col,  .bytes = start};
    const int64_t height = w->block.height;
    const bool is_shared = part.rows == w->rows && (height % kernels->nr == 0 || height >= w->rows);
    l.scale = lay_out_scales(&l, w->scale.type, is_shared);
    l.shift = lay_out_scales(&l, w->shift.type, is_shared);
    /* The codes come last, so widen_scales may read a little too far. */
    const lq_type type = w->values.type;
    l.codes = (lq_section){.type = type,
                           .unit = microkernel->unit,
                           .flip = microkernel->flip,
                           .row_bytes = bytes_of(type, l.cols),
                           .padded_bytes = bytes_of(type, round_up(l.cols, LONG_RUN))};
    l.codes.offset = reserve(&l.bytes, round_up(l.rows, kernels->nr), l.codes.padded_bytes);
    return l;
}

static lq_panel_rows rows_for(const lq_section *section) {
    return (lq_panel_rows){.bytes = section->row_bytes,
                           .padded_bytes = section->padded_bytes,
                           .unit = section->unit,
                           .flip = section->flip};
}

/* `from` has a row for each `height` rows of the matrix, and starts with that of row `first`. */
static void pack_section(const lq_panel_layout *l, const lq_section *section, lq_grid from,
                         int64_t first, int64_t height, int64_t panel, uint8_t *matrix) {
    if (!section->row_bytes) return;
    if (section->is_shared) {
        uint8_t *to = matrix + section->offset + first / height * section->padded_bytes;
        if (first % height == 0) memcpy(to, from.data, (size_t)section->row_bytes);
        return;
    }
    /* A short last panel repeats its last row. */
    lq_panel_rows rows = rows_for(section);
    const int64_t nr = l->kernels->nr, last = min_i64(nr, l->rows - panel * nr) - 1;
    for (int64_t i = 0, inside = first % height; i < nr; i++) {
        rows.rows[i] = from.data;
        if (i < last && ++inside == height) {
            inside = 0;
            from.data += from.stride;
        }
    }
    l->kernels->pack(&rows, matrix + panel_offset(l, section, panel));
}

void lq_pack_panel(const lq_panel_layout *l, const lq_operand *w, lq_grid codes, int64_t panel,
                   uint8_t *matrix) {
    const int64_t height = l->block.height, first = l->first_row + panel * l->kernels->nr;
    const int64_t row = first / height, col = l->first_col / l->block.width;
    pack_section(l, &l->scale, lq_grid_at(w->scale, row, col), first, height, panel, matrix);
    pack_section(l, &l->shift, lq_grid_at(w->shift, row, col), first, height, panel, matrix);
    pack_section(l, &l->codes, codes, first, 1, panel, matrix);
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
        lq_panel_rows rows = rows_for(section);
        for (int64_t j = 0; j < taken; j++) rows.rows[row % nr + j] = to.data + i++ * to.stride;
        l->kernels->unpack(matrix + panel_offset(l, section, row / nr), &rows);
    }
}

void lq_unpack_rows(const lq_panel_layout *l, const uint8_t *matrix, int64_t first_row,
                    const lq_operand *w) {
    const int64_t height = l->block.height, block_rows = divide_up(w->rows, height);
    unpack_section(l, &l->scale, matrix, first_row, height, block_rows, w->scale);
    unpack_section(l, &l->shift, matrix, first_row, height, block_rows, w->shift);
    unpack_section(l, &l->codes, matrix, first_row, 1, w->rows, w->values);
}
