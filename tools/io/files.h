/* Whole reads and writes that die with the file's name. Threads may share a file. */
#ifndef LANEQUANT_FILES_H
#define LANEQUANT_FILES_H

#include "checkpoints/files/safetensors.h"

/* Refuses anything but a regular file, or a link to one. */
file file_open(const char *path);
void file_read(const file *source, void *data, int64_t size, int64_t offset);
void file_write(const file *target, const void *data, int64_t size, int64_t offset);
void file_close(file *opened);
/* Closes a written file once its bytes are on the disk. */
void file_finish(file *written);

/* Gives each tensor its offset, and writes the header. Its owner then writes the data. */
void header_write(const file *target, header *contents);

#endif
