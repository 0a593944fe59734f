#include "core/schedule/target.h"

#include "core/plan/code_store.h"
#include "core/schedule/own_tactics.h"

#include <algorithm>

namespace kiln::core {
namespace {

Type reducedTypeOf(std::string const& precision) {
    static std::map<std::string, Type> const kTypes{{"fp32", Type::kFloat32}, {"tf32", Type::kFloat32},
                                                    {"fp16", Type::kFloat16}, {"bf16", Type::kBFloat16},
                                                    {"int8", Type::kInt8},    {"fp8", Type::kFloat8}};
    if (!kTypes.contains(precision)) {
        fail("the precision '", precision, "' is not available; it must be fp32, tf32, fp16, bf16, int8 or fp8");
    }
    return kTypes.at(precision);
}

class OfferList final : public VOfferSink {
public:
    void add(Offer const& offer) noexcept override {
        proposals.push_back({offer.variant,
                             {offer.inputs.begin(), offer.inputs.end()},
                             {offer.outputs.begin(), offer.outputs.end()},
                             offer.microseconds,
                             offer.workspaceBytes,
                             offer.inPlaceInput,
                             offer.allowsPitch,
                             offer.runsOnHost});
        // Plugins of interface 1.0 give a shorter struct.
        if (offer.size >= offsetof(Offer, configureMicroseconds) + sizeof(offer.configureMicroseconds)) {
            proposals.back().packing = offer.packing != nullptr ? offer.packing : "";
            proposals.back().configureMicroseconds = offer.configureMicroseconds;
        }
    }

    Proposals proposals;
};

void checkFormats(std::vector<Format> const& formats, std::vector<Placement> const& operands, bool areOutputs) {
    if (formats.size() != operands.size()) {
        fail("its offer has ", formats.size(), " formats for ", operands.size(), " tensors");
    }
    for (size_t index = 0; index < formats.size(); ++index) {
        ValueInfo const& value = *operands[index].value;
        Format const format = formats[index];
        bool const fitsType = format.type == value.type || (isFloat(format.type) && isFloat(value.type));
        if (!fitsType || (format.layout == Layout::kPacked && (areOutputs || value.data == nullptr))) {
            fail("its offer asks for tensor '", value.name, "' as ", format.layout, " ", format.type);
        }
    }
}

} // namespace

/// A device's own allocator; with no device, the host's.
class Target::OwnMemory final : public VMemory {
public:
    explicit OwnMemory(VDevice* device) : mDevice(device) {}

    void* allocate(size_t bytes, VErrorSink& error) noexcept override {
        return mDevice != nullptr ? mDevice->allocate(bytes, error)
                                  : guard(error, [&] { return allocateAligned(bytes); });
    }
    void free(void* block) noexcept override { mDevice != nullptr ? mDevice->free(block) : freeAligned(block); }

private:
    VDevice* mDevice;
};

Target::Target(std::shared_ptr<Platform> platform, EnvironmentImpl const& environment, VMemory* memory,
               std::string const& preferredBackend)
    : mPlatform(std::move(platform)), mDevices{&mPlatform->choose(environment, preferredBackend), nullptr},
      mEnvironment(environment.with({{"backend", backend()}, {"precision", environment.value("precision", "fp32")}})),
      mTraits(device().traits()),
      mOwnMemory{std::make_unique<OwnMemory>(&device()), std::make_unique<OwnMemory>(nullptr)}, mUserMemory(memory),
      mEffort(static_cast<int32_t>(environment.integer("effort", 1, 0, 3))),
      mWorkspaceLimit(static_cast<uint64_t>(environment.integer("workspace-limit", INT64_MAX, 0, INT64_MAX))),
      mIsReference(environment.flag("reference")),
      mAllowsTf32(environment.flag("tf32") || environment.value("precision") == "tf32"),
      mTransfers{makeTransferTactic(Direction::kToDevice), makeTransferTactic(Direction::kToHost)} {
    Type const asked = reducedTypeOf(mEnvironment.value("precision"));
    if (sizeOf(asked) == 1 && !mIsReference && device().computesIn(asked)) {
        mEightBitType = asked;
    }
    Type const reduced = sizeOf(asked) == 1 ? Type::kFloat16 : asked;
    mReduced = !mIsReference && device().computesIn(reduced) ? reduced : Type::kFloat32;
}

Target::~Target() = default;

std::string Target::precision() const {
    std::string asked = mEnvironment.value("precision");
    if (mEightBitType || mReduced == reducedTypeOf(asked)) {
        return asked;
    }
    return mReduced == Type::kFloat16 ? "fp16" : "fp32";
}

VDevice& Target::device(Side side) {
    OpenDevice const*& opened = mDevices[static_cast<size_t>(side)];
    if (opened == nullptr) {
        opened = &mPlatform->open(kHostBackend, mEnvironment);
    }
    return *opened->device;
}

VMemory& Target::memory(Side side) const {
    return side == Side::kDevice && mUserMemory != nullptr ? *mUserMemory : *mOwnMemory[static_cast<size_t>(side)];
}

Type Target::storageOf(ValueInfo const& value, Side side) const {
    if (side == Side::kHost || mIsReference || value.isOutput) {
        return value.type;
    }
    if (value.hasStorage) {
        return keepsFloatsIn(value.storage) ? value.storage : value.type;
    }
    return value.type == Type::kFloat32 ? mReduced : value.type;
}

Type Target::precisionOf(Operation const& operation) const {
    if (operation.side == Side::kHost) {
        return Type::kFloat32;
    }
    NodeInfo const& node = *operation.node;
    if (!node.hasPrecision) {
        return mReduced;
    }
    return keepsFloatsIn(node.precision) ? node.precision : Type::kFloat32;
}

std::vector<VTactic const*> const& Target::tacticsFor(char const* op, Side side) {
    auto const [entry, isNew] = mTactics.try_emplace({side, op});
    if (isNew) {
        device(side);
        std::string const& name = mDevices[static_cast<size_t>(side)]->backend;
        std::ranges::copy_if(mPlatform->catalog().tactics(), std::back_inserter(entry->second),
                             [&](VTactic const* tactic) {
                                 return std::strcmp(tactic->op(), op) == 0 &&
                                        (tactic->device() == name || std::strcmp(tactic->device(), "*") == 0) &&
                                        !mEnvironment.lists("disable-tactics", tactic->name());
                             });
    }
    return entry->second;
}

VTactic const* Target::referenceFor(VOp const& op) {
    if (op.hasReference() && !mReferences.contains(&op)) {
        mReferences[&op] = makeReferenceTactic(op);
    }
    return op.hasReference() ? mReferences[&op].get() : nullptr;
}

template <typename Use>
auto Target::withProblem(Operation const& operation, VCodeStore& code, char const* storedVariant, Use const& use) {
    std::vector<Port> inputs;
    std::vector<Port> outputs;
    std::ranges::transform(operation.inputs, std::back_inserter(inputs), &Placement::port);
    std::ranges::transform(operation.outputs, std::back_inserter(outputs), &Placement::port);
    Checked checked;
    return checked(use(Problem{sizeof(Problem), operation.node, inputs, outputs, precisionOf(operation), mAllowsTf32,
                               mEffort, &device(operation.side), &mEnvironment, &code, storedVariant},
                       checked));
}

std::vector<RatedOffer> Target::offersOf(VTactic const& tactic, Operation const& operation, char const* storedVariant) {
    try {
        OfferList list;
        CodeStore unused;
        withProblem(operation, unused, storedVariant,
                    [&](Problem const& problem, VErrorSink& error) { return tactic.offer(problem, list, error); });
        std::vector<RatedOffer> offers;
        for (Proposal& proposal : list.proposals) {
            if (operation.conversion == nullptr) {
                checkFormats(proposal.inputs, operation.inputs, false);
                checkFormats(proposal.outputs, operation.outputs, true);
            }
            if (proposal.workspaceBytes <= mWorkspaceLimit) {
                offers.push_back({&tactic, std::move(proposal)});
            }
        }
        return offers;
    } catch (Error const& error) {
        fail("tactic '", tactic.name(), "' failed on ", labelOf(*operation.node), ": ", error.what());
    }
}

Owned<VKernel> Target::create(Operation const& operation, RatedOffer const& offer, VCodeStore& code) {
    AtPoint const scope(offer.point.get());
    try {
        Owned<VKernel> kernel(withProblem(operation, code, nullptr, [&](Problem const& problem, VErrorSink& error) {
            return offer.tactic->create(problem, offer.proposal.variant.c_str(), error);
        }));
        if (kernel == nullptr) {
            fail("it made no kernel");
        }
        return kernel;
    } catch (Error const& error) {
        fail("tactic '", offer.tactic->name(), "' failed on ", labelOf(*operation.node), ": ", error.what());
    }
}

} // namespace kiln::core
