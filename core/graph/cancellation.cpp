#include "core/graph/cancellation.h"

#include <kiln/abi/cancellation.h>

#include <stdexcept>
#include <utility>

namespace kiln::core {
namespace {

thread_local VCancellation* watched = nullptr;

} // namespace

void throwIfCancelled() {
    if (watched != nullptr && watched->isRequested()) {
        throw std::runtime_error("the program cancelled it");
    }
}

} // namespace kiln::core

kiln::VCancellation* kilnWatchCancellation(kiln::VCancellation* cancellation) noexcept {
    return std::exchange(kiln::core::watched, cancellation);
}
