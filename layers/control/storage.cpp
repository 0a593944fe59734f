#include "layers/control/storage.h"

#include "layers/common/walk.h"

KILN_PLUGIN("control");

namespace kiln::layers {

void Storage::copy(void* to, void const* from, size_t bytes, Direction direction) const {
    if (isHost()) {
        copyBytes(to, from, bytes);
    } else {
        Site(*mSite).copy(to, from, bytes, direction);
    }
}

std::shared_ptr<void> Storage::allocate(size_t bytes) const {
    if (isHost()) {
        constexpr std::align_val_t kAlignment{256};
        return {operator new(bytes, kAlignment), [](void* block) { operator delete(block, kAlignment); }};
    }
    return {Site(*mSite).allocate(bytes).release(), [site = mSite](void* block) {
                // A failure here shows again at the queue's next use.
                Checked ignored;
                site->queue()->synchronize(ignored);
                site->memory()->free(block);
            }};
}

} // namespace kiln::layers
