// A target under libFuzzer.
#include "tests/fuzz/target.h"

/// Loads the plugins, so that their coverage counts from the start.
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*words*/) {
    kiln::fuzz::host();
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(char const* bytes, size_t size) {
    kiln::fuzz::refusalOf({bytes, size});
    return 0;
}
