#include "backends/cuda/checks.h"

#include "backends/cuda/masks.h"

#include <kiln/ops/indexing.h>

namespace kiln::cuda {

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
    std::string const name = value.name();
    std::string const word = generator.faultWord(
        {Severity::kWarning, [name](FaultWord) {
             return text("tensor '", name,
                         "' holds numbers beyond the range of FP16, which were cut to 65504 in magnitude; "
                         "to keep it in FP32, build with --keep-fp32 '",
                         name, "'");
         }});
    return text("Narrowing<", mayHoldMask(value), ">{", word, "}");
}

std::string watched(Generator& generator, Operand const& operand, std::string const& plain) {
    Task const& task = generator.task();
    Value const value = operand.home == Operand::Home::kOutput ? task.output(operand.index) : task.input();
    return text("watch(", plain, ", ", narrowingOf(generator, value), ")");
}

} // namespace kiln::cuda
