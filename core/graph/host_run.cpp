#include "core/graph/host_run.h"

#include "core/graph/basic_run.h"

namespace kiln::core {
namespace {

class HostRun final : public BasicRun {
public:
    HostRun(NodeInfo const& node, std::vector<HostTensor> const& given, DimValues& values, SiteImpl& site)
        : BasicRun(values, site), mNode(node) {
        for (HostTensor const& input : given) {
            inputs.push_back({input.shape, const_cast<char*>(input.data.get())});
        }
        outputs.resize(node.outputs.size());
    }

    void addResult(TensorShape const& shape, std::shared_ptr<char> const& block) {
        outputs.at(results.size()) = {shape, block.get()};
        results.push_back({shape, block});
    }

    /// Adds them up to the first that is too large.
    void addResults() {
        size_t allowed = kMaxFoldedGrowth;
        for (Tensor const& input : inputs) {
            allowed += 4 * bytesOf(input.shape);
        }
        mIsTooLarge = !std::ranges::all_of(mNode.outputs, [&](ValueInfo const* value) {
            TensorShape const shape =
                values().shapeOf(value->type, Layout::kLinear, value->shape, denseStrides(value->shape));
            size_t const bytes = bytesOf(shape);
            return bytes <= allowed && (addResult(shape, implOf(value).graph->folding().allocate(bytes)), true);
        });
    }

    void runWith(VOp const& op) {
        Checked checked;
        bool const succeeded = mIsTooLarge || op.reference(mNode, *this, checked);
        // A node whose sizes depend on data only finds that out halfway.
        if (!mIsTooLarge) {
            checked(succeeded);
        }
    }

    void* workspace(size_t bytes, VErrorSink& error) noexcept override {
        return guard(error, [&] { return (mWorkspace = allocateBlob(bytes)).get(); });
    }
    bool resolve(Dim symbol, int64_t value, VErrorSink& error) noexcept override {
        return guard(error, [&] {
            if (setSymbol(mNode, symbol, value)) {
                addResults();
            }
            if (mIsTooLarge) {
                fail("its result is too large to compute while building");
            }
            return true;
        });
    }

    std::vector<HostTensor> results;

private:
    NodeInfo const& mNode;
    std::shared_ptr<char> mWorkspace;
    bool mIsTooLarge = false;
};

} // namespace

std::optional<std::vector<HostTensor>> runReference(NodeImpl const& node, std::vector<HostTensor> const& inputs,
                                                    DimValues& values) {
    SiteImpl site;
    HostRun run(node, inputs, values, site);
    if (node.symbols.empty()) {
        run.addResults();
    }
    if (!node.symbols.empty() || !run.hasNothingToWrite()) {
        run.runWith(*node.definition);
    }
    if (site.hasAttachments() || run.results.size() != node.outputs.size()) {
        return std::nullopt;
    }
    return std::move(run.results);
}

ConversionNode::ConversionNode(std::string name, ValueInfo const* value) : mName(std::move(name)), mValue(value) {
    info = {.size = sizeof(NodeInfo),
            .op = kConvertOp,
            .name = mName.c_str(),
            .inputs = {&mValue, 1},
            .outputs = {&mValue, 1}};
}

VOp const& convertOp(GraphImpl const& graph) {
    VOp const* const op = graph.findOp(kConvertOp);
    if (op == nullptr) {
        fail("no plugin defines the op '", kConvertOp, "'");
    }
    return *op;
}

Blob convertConstant(ValueImpl const& constant, Type type, Layout layout) {
    Shape const strides = denseStrides(constant.shape, layout);
    if ((type == constant.type && strides == denseStrides(constant.shape)) || constant.constantBytes() == 0) {
        return constant.blob;
    }
    DimValues none;
    SiteImpl site;
    ConversionNode const node(constant.name, &constant);
    HostRun run(node.info, {{linearShape(constant.type, toInts(constant.shape)), constant.blob}}, none, site);
    TensorShape const shape = none.shapeOf(type, layout, constant.shape, strides);
    run.addResult(shape, allocateBlob(bytesOf(shape)));
    run.runWith(convertOp(*constant.graph));
    return run.results[0].data;
}

} // namespace kiln::core
