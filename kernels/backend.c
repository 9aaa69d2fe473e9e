/* Compiled once per back end, with its flags, and with LQ_KERNELS naming its table. */
#include "kernels/convert.h"
#include "kernels/quantise.h"

const lq_kernels LQ_KERNELS = {convert, block_quant, mx_quant, tile_amax, quant_max};

#if defined(LQ_AVX512) && !defined(LQ_VBMI)
loop *lq_find_avx512_loop(method how, granularity per, lq_codec from, lq_codec to) {
    return find_loop(how, per, from, to);
}
#endif
