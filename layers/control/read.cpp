// Turns a tensor's elements into symbols during a run.
#include "layers/common/numbers.h"
#include "layers/common/rules.h"
#include "layers/control/storage.h"

#include <kiln/ops/control.h>

namespace kiln::layers {
namespace {

class ReadOp final : public Op {
public:
    using Schema = ops::Read;

    void infer(Node node, Inference result) const override {
        node.as<Schema>();
        expectInputs(node, 1);
        Value const input = node.input();
        if (isFloat(input.type()) || !isSmall(input.shape())) {
            fail("sizes must come from an integer tensor of constant shape with at most ", kMaxSymbolicElements,
                 " elements, but '", input.name(), "' is ", input.type(), " ", input.shape());
        }
        result.output(input.type(), input.shape());
        Shape elements(input.count().value);
        for (Dim& element : elements) {
            element = result.symbol();
        }
        result.elements(elements);
    }

    void reference(Node node, Run run) const override { execute(node, run); }

    static void execute(Node node, Run run) {
        Storage const storage(run);
        size_t const bytes = bytesOf(run.input());
        std::vector<char> elements(bytes);
        storage.copy(elements.data(), run.in(), bytes, Direction::kToHost);
        for (size_t index = 0; index < node.symbols().size(); ++index) {
            run.resolve(node.symbols()[index],
                        loadElement<int64_t>(elements.data(), run.input().type, static_cast<int64_t>(index)));
        }
        storage.copy(run.out(), run.in(), bytes);
    }
};

KILN_REGISTER(registry) { addControl<ReadOp>(registry); }

} // namespace
} // namespace kiln::layers
