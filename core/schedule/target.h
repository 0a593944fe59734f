// What an engine is made for: a device, the host behind it, their tactics and the settings in force.
#pragma once

#include "core/loader/platform.h"
#include "core/schedule/schedule.h"

#include <optional>

namespace kiln::core {

/// The settings that a plan keeps, because its choices only hold under them.
constexpr char const* kPlanSettings[] = {"precision",       "tf32",     "effort", "disable-tactics",
                                         "workspace-limit", "reference"};

class Target {
public:
    /// `memory` may be null. `preferredBackend` is tried first when the settings name none.
    Target(std::shared_ptr<Platform> platform, EnvironmentImpl const& environment, VMemory* memory,
           std::string const& preferredBackend = "");
    Target(Target const&) = delete;
    Target& operator=(Target const&) = delete;
    ~Target();

    Platform& platform() const { return *mPlatform; }
    EnvironmentImpl const& environment() const { return mEnvironment; }
    std::string const& backend() const { return mDevices[0]->backend; }
    /// Opens the host's on first use.
    VDevice& device(Side side = Side::kDevice);
    VMemory& memory(Side side = Side::kDevice) const;
    DeviceTraits const& traits() const { return mTraits; }
    Side hostSide() const { return backend() == kHostBackend ? Side::kDevice : Side::kHost; }
    int32_t effort() const { return mEffort; }
    /// The setting, or what takes its place on a device that lacks its type.
    std::string precision() const;
    /// The type of the operands of products, in an 8-bit build on a device that has it.
    std::optional<Type> eightBitType() const { return mEightBitType; }
    bool isReference() const { return mIsReference; }

    /// The type in which a value should be kept.
    Type storageOf(ValueInfo const& value, Side side) const;
    Type precisionOf(Operation const& operation) const;
    bool allowsTf32() const { return mAllowsTf32; }

    std::vector<VTactic const*> const& tacticsFor(char const* op, Side side);
    /// Null when the op has no reference.
    VTactic const* referenceFor(VOp const& op);
    VTactic const& transferTo(Side side) const { return *mTransfers[static_cast<size_t>(side)]; }

    /// The offers of one tactic that fit the workspace limit. `storedVariant` is that of a plan, or null.
    std::vector<RatedOffer> offersOf(VTactic const& tactic, Operation const& operation,
                                     char const* storedVariant = nullptr);
    /// `operation` has its operands as the offer asked. May be called from several threads.
    Owned<VKernel> create(Operation const& operation, RatedOffer const& offer, VCodeStore& code);

private:
    class OwnMemory;

    bool keepsFloatsIn(Type type) const { return sizeOf(type) > 1 && mDevices[0]->device->computesIn(type); }

    template <typename Use>
    auto withProblem(Operation const& operation, VCodeStore& code, char const* storedVariant, Use const& use);

    std::shared_ptr<Platform> mPlatform;
    std::array<OpenDevice const*, kSideCount> mDevices;
    EnvironmentImpl mEnvironment;
    DeviceTraits mTraits;
    std::array<std::unique_ptr<OwnMemory>, kSideCount> mOwnMemory;
    VMemory* mUserMemory;
    int32_t mEffort;
    uint64_t mWorkspaceLimit;
    bool mIsReference;
    bool mAllowsTf32;
    Type mReduced = Type::kFloat32;
    std::optional<Type> mEightBitType;
    std::map<std::pair<Side, std::string>, std::vector<VTactic const*>> mTactics;
    std::map<VOp const*, Owned<VTactic>> mReferences;
    std::array<Owned<VTactic>, kSideCount> mTransfers;
};

} // namespace kiln::core
