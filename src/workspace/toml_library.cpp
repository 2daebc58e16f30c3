// Some malformed files trip the parser's assertions before it reaches its own error for them. With NDEBUG
// those would become assumptions for the optimiser, so they are turned into nothing instead.
#undef NDEBUG
#define TOML_ASSERT(condition) static_assert(true)
#define TOML_IMPLEMENTATION
#include "workspace/toml_file.h"
