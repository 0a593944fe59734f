// Plans, which are loaded and described, and saved graphs.
#include "tests/fuzz/target.h"

namespace kiln::fuzz {
namespace {

/// A device with little memory. A plan may ask for any amount, and a sanitizer would take that for a fault.
class SmallMemory final : public VMemory {
    static constexpr size_t kLargestBlock = 1 << 22;
    static constexpr std::align_val_t kAlignment{256};

    void* allocate(size_t bytes, VErrorSink& error) noexcept override {
        if (bytes > kLargestBlock) {
            error.fail("out of device memory");
            return nullptr;
        }
        return ::operator new(bytes, kAlignment);
    }
    void free(void* block) noexcept override { ::operator delete(block, kAlignment); }
};

} // namespace

void read(std::string_view file) {
    std::string const sealed = resealed(file);
    Checked checked;
    StringSink bytes;
    if (sealed.starts_with("KLNG")) {
        Owned<VGraph> const graph(checked(host().raw().loadGraph(sealed, checked)));
        checked(host().raw().saveGraph(*graph, bytes, checked));
        return;
    }
    SmallMemory memory;
    host().load(sealed, {}, &memory)->describe(bytes);
}

} // namespace kiln::fuzz
