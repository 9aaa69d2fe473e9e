/* Refers to each call that quantises or decodes without a product, for the linker to keep. */
#include <lanequant.h>

typedef void function(void);

static function *volatile calls[] = {
    (function *)lq_cast,          (function *)lq_block_quant,       (function *)lq_block_dequant,
    (function *)lq_mx_quant,      (function *)lq_nv_quant,          (function *)lq_quant,
    (function *)lq_anti_quant,    (function *)lq_grouped_quant_max, (function *)lq_weight_encode,
    (function *)lq_weight_decode,
};

int main(void) { return !calls[0]; }
