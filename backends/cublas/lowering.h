// The kernel for any node that is a matrix product with an epilogue. The form of its variant starts with "fused" where
// the library runs the epilogue, and with "split" where a kernel of ours does after it.
#pragma once

#include "backends/cublas/gemm.h"

namespace kiln::cublas {

/// A node as the product of its inputs 0 and 1.
struct Lowering {
    Program epilogue;
    /// The output's axis that counts the product's columns, and the layout in which it is innermost.
    size_t columnAxis;
    Layout outputLayout;
    /// As batchesAt() is expected to give them.
    Extents<Dim> sizes;
    Batches (*batchesAt)(Shapes);
};

/// Leaves the formats of inputs 0 and 1 to the caller.
Proposal proposeProduct(Task const& task, Lowering const& lowering, vendor::Arithmetic arithmetic);
KernelPtr createProduct(Task const& task, Lowering const& lowering, std::string const& variant);

} // namespace kiln::cublas
