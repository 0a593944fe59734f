// Loops and conditionals, as the lists of their boundary layers.
#pragma once

#include "core/api/network/layer.h"

namespace kiln::api {

class Construct {
public:
    Construct(NetworkImpl& network, std::string constructName) : name(std::move(constructName)), mNetwork(network) {}
    virtual ~Construct() = default;

    std::vector<LayerImpl const*> layersOf(LayerType type) const;

    std::string name;
    std::vector<LayerImpl const*> boundary;

protected:
    /// Null after an error.
    ILayer* add(LayerType type, std::vector<ITensor*> const& inputs,
                std::vector<apiv::FieldSetting> const& settings = {}) noexcept;
    void rename(char const* newName) noexcept;

private:
    NetworkImpl& mNetwork;
};

/// Whether a boundary layer brings a value in.
bool isEntry(LayerType type);

class LoopImpl final : public Construct, public ILoop, public apiv::VLoop {
public:
    LoopImpl(NetworkImpl& network, size_t number) : Construct(network, text("(Unnamed Loop* ", number, ")")) {
        mImpl = this;
    }

    IRecurrenceLayer* addRecurrence(ITensor& initial) noexcept override {
        return static_cast<IRecurrenceLayer*>(add(LayerType::kRECURRENCE, {&initial}));
    }
    IIteratorLayer* addIterator(ITensor& tensor, int32_t axis, bool reverse) noexcept override {
        return static_cast<IIteratorLayer*>(
            add(LayerType::kITERATOR, {&tensor}, {{Field::kAxis, axis}, {Field::kReverse, reverse}}));
    }
    ITripLimitLayer* addTripLimit(ITensor& tensor, TripLimit kind) noexcept override {
        return static_cast<ITripLimitLayer*>(add(LayerType::kTRIP_LIMIT, {&tensor}, {{Field::kMode, kind}}));
    }
    ILoopOutputLayer* addLoopOutput(ITensor& tensor, LoopOutput kind, int32_t axis) noexcept override {
        return static_cast<ILoopOutputLayer*>(
            add(LayerType::kLOOP_OUTPUT, {&tensor}, {{Field::kMode, kind}, {Field::kAxis, axis}}));
    }
    void setName(char const* newName) noexcept override { rename(newName); }
    char const* getName() const noexcept override { return name.c_str(); }
};

class ConditionalImpl final : public Construct, public IIfConditional, public apiv::VIfConditional {
public:
    ConditionalImpl(NetworkImpl& network, size_t number)
        : Construct(network, text("(Unnamed Conditional* ", number, ")")) {
        mImpl = this;
    }

    IConditionLayer* setCondition(ITensor& condition) noexcept override {
        return static_cast<IConditionLayer*>(add(LayerType::kCONDITION, {&condition}));
    }
    IIfConditionalInputLayer* addInput(ITensor& input) noexcept override {
        return static_cast<IIfConditionalInputLayer*>(add(LayerType::kCONDITIONAL_INPUT, {&input}));
    }
    IIfConditionalOutputLayer* addOutput(ITensor& ifTrue, ITensor& ifFalse) noexcept override {
        return static_cast<IIfConditionalOutputLayer*>(add(LayerType::kCONDITIONAL_OUTPUT, {&ifTrue, &ifFalse}));
    }
    void setName(char const* newName) noexcept override { rename(newName); }
    char const* getName() const noexcept override { return name.c_str(); }
};

} // namespace kiln::api
