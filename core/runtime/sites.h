#pragma once

#include "core/builder/target.h"
#include "core/graph/basic_run.h"

namespace kiln::core {

/// A site on the device, and one on the host where steps run there.
class Sites {
public:
    Sites(Target& target, bool usesHost)
        : mDevice(target.device(), target.memory()),
          mHost(usesHost ? SiteImpl(target.device(Side::kHost), target.memory(Side::kHost)) : SiteImpl()) {}

    SiteImpl& operator[](Side side) { return side == Side::kDevice ? mDevice : mHost; }

private:
    SiteImpl mDevice;
    SiteImpl mHost;
};

} // namespace kiln::core
