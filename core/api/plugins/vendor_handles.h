// The cuDNN and cuBLAS handles of attachToContext. Each comes from the library that the plugin itself links, so it
// is of the version that the plugin calls, and a plugin that links neither loads neither.
#pragma once

#include "core/api/common/convert.h"

#include <kiln/sdk/run.h>

namespace kiln::api {

class VendorHandles {
public:
    VendorHandles() = default;
    /// The plugins of one context share them.
    VendorHandles(IPluginV2 const& plugin, Site site);

    cudnnContext* cudnn() const;
    cublasContext* cublas() const;
    void useStream(void* stream) const;

private:
    struct Handle;

    std::shared_ptr<Handle> mCudnn;
    std::shared_ptr<Handle> mCublas;
};

} // namespace kiln::api
