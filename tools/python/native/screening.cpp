#include "tools/python/native/screening.h"

#include <kiln/sdk/parser.h>

namespace kiln::python {
namespace {

class Client final : public ParseClient {
public:
    explicit Client(bool isStatic) : mKnowsInputs(isStatic) {}

    bool inputValue(ValueInfo const& /*input*/, VByteSink& /*elements*/) noexcept override {
        mKnowsInputs = false;
        return false;
    }
    void problem(ParseProblem const& problem) noexcept override {
        bool const isUnknownOperator =
            problem.kind == ProblemKind::kUnsupportedNode && !kilnSupportsOperator(ModelFormat::kOnnx, problem.type);
        hasProblems = true;
        if (mKnowsInputs || problem.index < 0 || isUnknownOperator) {
            certainProblems.emplace_back(problem.message);
        }
    }

    bool hasProblems = false;
    driver::Strings certainProblems;

private:
    bool mKnowsInputs;
};

} // namespace

driver::Strings screen(driver::Workbench const& bench, Span<char> model, driver::Strings const& shapeless,
                       bool isStatic) {
    Client client(isStatic);
    ParseOptions options;
    options.bytes = model;
    options.client = &client;
    for (std::string const& name : shapeless) {
        options.shapes[name] = {-1}; // Any shape lets the parser go on to the nodes.
    }
    try {
        parseModel(options, *bench.host().createGraph());
    } catch (Error const&) {
        if (!client.hasProblems) {
            throw;
        }
    }
    return client.certainProblems;
}

} // namespace kiln::python
