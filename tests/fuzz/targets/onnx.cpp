#include "tests/fuzz/target.h"

#include <kiln/sdk/parser.h>

namespace kiln::fuzz {
namespace {

/// Gives ones for the small inputs that decide a rank or an attribute, as `kiln run` gives their values.
class Binder final : public ParseClient {
    bool inputValue(ValueInfo const& input, VByteSink& elements) noexcept override {
        int64_t const count = volume(input.shape).value;
        for (int64_t index = 0; count <= kMaxSymbolicElements && index < count; ++index) {
            int64_t element = 0;
            storeElement(&element, input.type, 0, 1);
            elements.write(&element, sizeOf(input.type));
        }
        return count <= kMaxSymbolicElements;
    }
};

} // namespace

void read(std::string_view file) {
    Binder binder;
    parseModel({.format = ModelFormat::kOnnx, .bytes = file, .client = &binder}, *host().createGraph());
}

} // namespace kiln::fuzz
