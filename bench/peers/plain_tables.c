/* The plain C peer's tables. The library fills them, outside the timing. */
#include "plain_formats.h"

fp8_table fp8_tables[3];

void fill_fp8_tables(void) {
    static float values[2 * TOP_BITS];
    uint8_t codes[256];
    if (values[1] != 0) return;
    for (uint32_t i = 0; i < 2 * TOP_BITS; i++) {
        values[i] = float_of(i << INDEX_SHIFT | i / TOP_BITS);
        if (isnan(values[i])) values[i] = 0;
    }
    for (int i = 0; i < 256; i++) codes[i] = i;
    for (lq_type type = LQ_E4M3; type <= LQ_HIF8; type++) {
        fp8_table *table = &fp8_tables[type - LQ_E4M3];
        lq_error error;
        if (lq_cast_array(values, LQ_F32, table->codes, type, COUNT_OF(values), &error) ||
            lq_cast_array(codes, type, table->values, LQ_F32, COUNT_OF(codes), &error))
            fail("%s", error.message);
    }
}
