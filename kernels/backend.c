/* Compiled once per back end, with its flags, and with LQ_KERNELS naming its table. */
#include "kernels/convert.h"
#include "kernels/quantise.h"

const lq_kernels LQ_KERNELS = {convert, block_quant, mx_quant, tile_amax, quant_max};
