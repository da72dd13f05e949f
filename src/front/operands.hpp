// The checks on a caller's views. They run once, at the front door, and allocate only to throw.
#pragma once

#include <string_view>

#include "src/front/output.hpp"
#include "src/runtime/team.hpp"
#include "xdna_gemm/matrix.hpp"

namespace xdna_gemm {

// Sizes within the limits, data that is not null, and strides that stay addressable.
void check_input(std::string_view name, InputView view);
void check_stride(std::string_view name, Index count, Index stride);

// As check_input, and no two elements at one address.
void check_output(std::string_view name, InputView view);

// C, the bias and the pre-activation: each on its own, and against the others.
void check_outputs(const Output& output);

// Tells every context's cache that a product is about to write there.
void mark_written(const Output& output);

// From the lowest byte that a view touches to just past the highest.
Range addresses_of(InputView view);

// Blocks of one parent matrix are apart when they share no element.
bool may_overlap(InputView one, InputView other);
void check_apart(std::string_view output_name, InputView output, std::string_view other_name,
                 InputView other);
void check_apart(const Output& output, std::string_view input_name, InputView input);

}  // namespace xdna_gemm
