#include "parsers/checkpoint/safetensors.h"
#include "tests/fuzz/target.h"

void kiln::fuzz::read(std::string_view file) {
    for (auto const& [name, tensor] : parsers::checkpoint::readSafetensors({{file.data(), file.size()}}, "the file")) {
        // The sanitizer sees a read beyond the file.
        std::string const elements(tensor.elements.span.begin(), tensor.elements.span.end());
        require(!tensor.hasElements || elements.size() == parsers::elementCount(tensor.shape) * sizeOf(tensor.type),
                "a tensor has the bytes of its shape");
    }
}
