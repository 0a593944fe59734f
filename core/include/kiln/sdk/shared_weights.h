// One copy of packed weights for all the kernels of an engine that read them, in whichever part or profile.
#pragma once

#include <kiln/sdk/graph.h>
#include <kiln/sdk/run.h>

#include <map>

namespace kiln {

/// For Kernel::load(). `make` gives a DeviceBlock, and is not called while another kernel holds that of the same
/// `weights` and `form`. The form must name the plugin, and all else on which the packed bytes depend.
template <typename Make>
std::shared_ptr<void> shareWeights(Site site, Value weights, std::string const& form, Make const& make) {
    using Blocks = std::map<std::string, std::weak_ptr<void>>;
    // Each plugin has a map of its own, since another may have been built with another C++ library.
    static char const kOwn = 0;
    Blocks& blocks = site.state<Blocks>(text("kiln.weights.", reinterpret_cast<uintptr_t>(&kOwn)).c_str());
    std::weak_ptr<void>& known =
        blocks[text(reinterpret_cast<uintptr_t>(weights.data()), " ", weights.type(), weights.shape(), form)];
    std::shared_ptr<void> block = known.lock();
    if (block == nullptr) {
        block = make();
        known = block;
    }
    return block;
}

} // namespace kiln
