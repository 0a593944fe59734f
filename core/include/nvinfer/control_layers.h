// Loops, conditionals and recurrent networks. A layer is inside a loop or a branch when it depends on
// one of its iterators, recurrences or inputs.
#pragma once

#include "layer.h"

namespace nvinfer1 {

class KILN_VERSIONED ILoopBoundaryLayer : public ILayer {
public:
    ILoop* getLoop() const noexcept { return mLayer->getLoop(); }
};

/// Gives input 0 in the first iteration, and then what input 1 was in the one before.
class KILN_VERSIONED IRecurrenceLayer : public ILoopBoundaryLayer {};

class KILN_VERSIONED IIteratorLayer : public ILoopBoundaryLayer {
public:
    void setAxis(int32_t value) noexcept { set(Field::kAxis, value); }
    int32_t getAxis() const noexcept { return integer<int32_t>(Field::kAxis); }
    void setReverse(bool value) noexcept { set(Field::kReverse, value); }
    bool getReverse() const noexcept { return integer<bool>(Field::kReverse); }
};

enum class TripLimit : int32_t { kCOUNT = 0, kWHILE = 1 };
KILN_ENUM_COUNT(TripLimit, 2);

class KILN_VERSIONED ITripLimitLayer : public ILoopBoundaryLayer {
public:
    TripLimit getTripLimit() const noexcept { return integer<TripLimit>(Field::kMode); }
};

/// kLAST_VALUE takes a recurrence. The others stack the iterations on a new axis.
enum class LoopOutput : int32_t { kLAST_VALUE = 0, kCONCATENATE = 1, kREVERSE = 2 };
KILN_ENUM_COUNT(LoopOutput, 3);

/// Optional input 1 is the length of the new axis, which is filled up with zeros.
class KILN_VERSIONED ILoopOutputLayer : public ILoopBoundaryLayer {
public:
    LoopOutput getLoopOutput() const noexcept { return integer<LoopOutput>(Field::kMode); }
    void setAxis(int32_t value) noexcept { set(Field::kAxis, value); }
    int32_t getAxis() const noexcept { return integer<int32_t>(Field::kAxis); }
};

namespace apiv {
class VLoop : public VRoot {
public:
    virtual IRecurrenceLayer* addRecurrence(ITensor& initial) noexcept = 0;
    virtual IIteratorLayer* addIterator(ITensor& tensor, int32_t axis, bool reverse) noexcept = 0;
    virtual ITripLimitLayer* addTripLimit(ITensor& tensor, TripLimit kind) noexcept = 0;
    virtual ILoopOutputLayer* addLoopOutput(ITensor& tensor, LoopOutput kind, int32_t axis) noexcept = 0;
    virtual void setName(char const* name) noexcept = 0;
    virtual char const* getName() const noexcept = 0;
};
} // namespace apiv

class ILoop : public INoCopy {
public:
    IRecurrenceLayer* addRecurrence(ITensor& initial) noexcept { return mImpl->addRecurrence(initial); }
    IIteratorLayer* addIterator(ITensor& tensor, int32_t axis = 0, bool reverse = false) noexcept {
        return mImpl->addIterator(tensor, axis, reverse);
    }
    /// At least one, and at most one of each kind.
    ITripLimitLayer* addTripLimit(ITensor& tensor, TripLimit kind) noexcept {
        return mImpl->addTripLimit(tensor, kind);
    }
    ILoopOutputLayer* addLoopOutput(ITensor& tensor, LoopOutput kind, int32_t axis = 0) noexcept {
        return mImpl->addLoopOutput(tensor, kind, axis);
    }
    void setName(char const* name) noexcept { mImpl->setName(name); }
    char const* getName() const noexcept { return mImpl->getName(); }

protected:
    ~ILoop() noexcept override = default;
    apiv::VLoop* mImpl = nullptr;
};

class KILN_VERSIONED IIfConditionalBoundaryLayer : public ILayer {
public:
    IIfConditional* getConditional() const noexcept { return mLayer->getConditional(); }
};

class KILN_VERSIONED IConditionLayer : public IIfConditionalBoundaryLayer {};
class KILN_VERSIONED IIfConditionalInputLayer : public IIfConditionalBoundaryLayer {};
class KILN_VERSIONED IIfConditionalOutputLayer : public IIfConditionalBoundaryLayer {};

namespace apiv {
class VIfConditional : public VRoot {
public:
    virtual IConditionLayer* setCondition(ITensor& condition) noexcept = 0;
    virtual IIfConditionalInputLayer* addInput(ITensor& input) noexcept = 0;
    virtual IIfConditionalOutputLayer* addOutput(ITensor& ifTrue, ITensor& ifFalse) noexcept = 0;
    virtual void setName(char const* name) noexcept = 0;
    virtual char const* getName() const noexcept = 0;
};
} // namespace apiv

class IIfConditional : public INoCopy {
public:
    IConditionLayer* setCondition(ITensor& condition) noexcept { return mImpl->setCondition(condition); }
    IIfConditionalInputLayer* addInput(ITensor& input) noexcept { return mImpl->addInput(input); }
    IIfConditionalOutputLayer* addOutput(ITensor& ifTrue, ITensor& ifFalse) noexcept {
        return mImpl->addOutput(ifTrue, ifFalse);
    }
    void setName(char const* name) noexcept { mImpl->setName(name); }
    char const* getName() const noexcept { return mImpl->getName(); }

protected:
    ~IIfConditional() noexcept override = default;
    apiv::VIfConditional* mImpl = nullptr;
};

/// Fails the build or the run unless all of a bool shape tensor is true.
class KILN_VERSIONED IAssertionLayer : public ILayer {
public:
    void setMessage(char const* message) noexcept { set(Field::kText, message); }
    char const* getMessage() const noexcept { return get(Field::kText).text; }
};

#ifndef KILN_TENSORRT_10
enum class RNNOperation : int32_t { kRELU = 0, kTANH = 1, kLSTM = 2, kGRU = 3 };
KILN_ENUM_COUNT(RNNOperation, 4);

enum class RNNDirection : int32_t { kUNIDIRECTION = 0, kBIDIRECTION = 1 };
KILN_ENUM_COUNT(RNNDirection, 2);

/// kSKIP feeds the input to the first layer's gates as it is.
enum class RNNInputMode : int32_t { kLINEAR = 0, kSKIP = 1 };
KILN_ENUM_COUNT(RNNInputMode, 2);

/// [..., steps, data] to [..., steps, directions * hidden], the last hidden state and, for an LSTM, the last
/// cell state. States are [..., layers * directions, hidden], and layer indices count both directions.
class KILN_VERSIONED IRNNv2Layer : public ILayer {
public:
    int32_t getLayerCount() const noexcept { return integer<int32_t>(Field::kCount); }
    int32_t getHiddenSize() const noexcept { return integer<int32_t>(Field::kHiddenSize); }
    int32_t getMaxSeqLength() const noexcept { return integer<int32_t>(Field::kLength); }
    int32_t getDataLength() const noexcept {
        Dims const dims = getInput(0)->getDimensions();
        return dims.nbDims > 0 ? dims.d[dims.nbDims - 1] : -1;
    }
    void setOperation(RNNOperation value) noexcept { set(Field::kOperation, value); }
    RNNOperation getOperation() const noexcept { return integer<RNNOperation>(Field::kOperation); }
    void setInputMode(RNNInputMode value) noexcept { set(Field::kMode, value); }
    RNNInputMode getInputMode() const noexcept { return integer<RNNInputMode>(Field::kMode); }
    void setDirection(RNNDirection value) noexcept { set(Field::kReverse, value); }
    RNNDirection getDirection() const noexcept { return integer<RNNDirection>(Field::kReverse); }

    /// Row-major [hidden, width], for the gate's input or else for its recurrence.
    void setWeightsForGate(int32_t layer, RNNGateType gate, bool ofInput, Weights weights) noexcept {
        mLayer->setGateWeights(layer, gate, ofInput, Field::kKernel, weights);
    }
    Weights getWeightsForGate(int32_t layer, RNNGateType gate, bool ofInput) const noexcept {
        return mLayer->getGateWeights(layer, gate, ofInput, Field::kKernel);
    }
    void setBiasForGate(int32_t layer, RNNGateType gate, bool ofInput, Weights bias) noexcept {
        mLayer->setGateWeights(layer, gate, ofInput, Field::kBias, bias);
    }
    Weights getBiasForGate(int32_t layer, RNNGateType gate, bool ofInput) const noexcept {
        return mLayer->getGateWeights(layer, gate, ofInput, Field::kBias);
    }

    void setHiddenState(ITensor& hidden) noexcept { setInput(1, hidden); }
    ITensor* getHiddenState() const noexcept { return optionalInput(1); }
    void setCellState(ITensor& cell) noexcept { setInput(2, cell); }
    ITensor* getCellState() const noexcept { return optionalInput(2); }
    void setSequenceLengths(ITensor& lengths) noexcept { setInput(3, lengths); }
    ITensor* getSequenceLengths() const noexcept { return optionalInput(3); }

private:
    ITensor* optionalInput(int32_t index) const noexcept { return index < getNbInputs() ? getInput(index) : nullptr; }
};
#endif

} // namespace nvinfer1
