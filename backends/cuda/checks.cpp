#include "backends/cuda/checks.h"

#include "backends/cuda/masks.h"

#include <kiln/ops/indexing.h>

namespace kiln::cuda {
namespace {

std::string rangeWord(Generator& generator, Value value, char const* finding) {
    std::string const message = text("tensor '", value.name(), "' holds ", finding,
                                     "; to keep it in FP32, build with --keep-fp32 '", value.name(), "'");
    return generator.faultWord({Severity::kWarning, [message](FaultWord) { return std::string(message); }});
}

} // namespace

std::string errorWord(Generator& generator, std::string const& fault) {
    std::string const message = text("node '", generator.task().self().name(), "': ", fault);
    return generator.faultWord({Severity::kError, [message](FaultWord) { return std::string(message); }});
}

std::string indexWord(Generator& generator, std::string const& node) {
    return generator.faultWord({Severity::kError, [node](FaultWord word) {
                                    return text("node '", node, "': ", ops::indexFault(word.index, word.raised - 1));
                                }});
}

void addCheckedIndices(Generator& generator, Shape const& lengths) {
    generator.sizes("indexedLengths", lengths);
    generator.method("indices", text("checkIndices(uncheckedIndices(), indexedLengths(), ",
                                     indexWord(generator, generator.task().self().name()), ")"));
}

bool isWatched(Task const& task, Operand const& operand) {
    return operand.keepsFinite && operand.type == Type::kFloat16 && operand.home != Operand::Home::kInput &&
           task.settings().flag("report-saturation");
}

std::string narrowingOf(Generator& generator, Value value) {
    std::string const word =
        rangeWord(generator, value, "numbers beyond the range of FP16, which were cut to 65504 in magnitude");
    return text("Narrowing<", mayHoldMask(value), ">{", word, "}");
}

std::string watched(Generator& generator, Operand const& operand, std::string const& plain) {
    Task const& task = generator.task();
    Value const value = operand.home == Operand::Home::kOutput ? task.output(operand.index) : task.input();
    return text("watch(", plain, ", ", narrowingOf(generator, value), ")");
}

Dispatch overflowWatchDispatch(Task const& task) {
    constexpr int kPacks = 4;
    Operand output = outputOf(task);
    output.keepsFinite = false;
    Space const space{output.shape, {memoryOrder(output)}};
    Generator generator(task);
    generator.constant("kPacks", kPacks);
    generator.constant("kExcusesNegative", mayHoldMask(task.output()));
    generator.size("count", space.length(0));
    generator.view("y", output, space);
    generator.method("fault", rangeWord(generator, task.output(),
                                        "infinities, which is how cuBLASLt and cuDNN store numbers beyond FP16"));
    return generator.compile("overflow_watch", gridFor(ceilDiv(space.length(0), kPacks * vectorWidth(output.type))));
}

} // namespace kiln::cuda
