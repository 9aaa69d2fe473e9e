// build-options.cmake links this into llama.cpp's programs. They print from a thread that they
// don't wait for, so on a busy machine they would exit with their last lines unwritten.

#include "log.h"

[[gnu::destructor]] static void flush_log() { common_log_flush(common_log_main()); }
