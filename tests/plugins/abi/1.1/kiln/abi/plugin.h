// The one symbol that a plugin exports.
#pragma once

#include <kiln/abi/layer.h>
#include <kiln/abi/tactic.h>

namespace kiln {

class VCalibrationAlgorithm;

/// Owns what it is given. Nothing takes effect unless the whole registration succeeds.
class VRegistrar {
public:
    virtual void addOp(VOp* op) noexcept = 0;
    virtual void addRewrite(VRewrite* rewrite) noexcept = 0;
    virtual void addTactic(VTactic* tactic) noexcept = 0;
    virtual void addBackend(VBackend* backend) noexcept = 0;
    virtual void addCalibrator(VCalibrationAlgorithm* algorithm) noexcept = 0;

protected:
    ~VRegistrar() = default;
};

struct PluginDescriptor {
    uint32_t size;
    uint32_t abiMajor;
    uint32_t abiMinor;
    char const* name;
    bool (*registerAll)(VRegistrar& registrar, VErrorSink& error);
};

/// The name of the exported `PluginDescriptor const`.
constexpr char const* kPluginSymbol = "kilnPlugin";

} // namespace kiln
