#pragma once

#include "core/api/network/network.h"

#include <set>

namespace kiln::api {

/// Which tensors the outputs need as data, and which decide their shapes.
class Roles {
public:
    explicit Roles(NetworkImpl const& network);

    bool isData(TensorImpl const& tensor) const { return mFound.contains({&tensor, Role::kData}); }
    bool isShape(TensorImpl const& tensor) const { return mFound.contains({&tensor, Role::kShape}); }

private:
    /// kMeasured: only its dimensions matter.
    enum class Role { kData, kShape, kMeasured };
    using Use = std::pair<TensorImpl const*, Role>;

    void add(TensorImpl const* tensor, Role role);
    void addInputsOf(LayerImpl const& layer, Role role);

    std::set<Use> mFound;
    std::vector<Use> mPending;
};

} // namespace kiln::api
