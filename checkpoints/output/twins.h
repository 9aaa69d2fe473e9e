/* Recognises the files in which frameworks keep a model's weights. A twin of a converted file holds
 * the same weights in another format, so it would be stale in the output. */
#ifndef LANEQUANT_TWINS_H
#define LANEQUANT_TWINS_H

#include "checkpoints/output/files.h"

/* A name that all the shards, indexes and twins of one model share, such as "unet/model" for
 * "unet/pytorch_model-00001-of-00002.bin". It is "" for any other file. */
short_text weights_family(const char *path);

#endif
