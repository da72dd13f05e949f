// The products that a command works on, whether a model's description or a manifest gave them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "xdna_gemm/manifest.hpp"

namespace xdna_gemm::cli {

struct ProductRole {
  std::string name = {};
  Pass pass{};
  std::optional<Layer> layer = {};  // a manifest's roles are only words
  Index calls = 1;
};

struct Product {
  Shape shape = {};
  std::vector<ProductRole> roles = {};

  Index calls() const;  // in one step; one if it has no roles
  std::vector<std::string> role_names() const;
};

std::vector<Product> products_of(std::span<const WorkloadGemm> workload);

// Each shape of any family, once.
std::vector<Product> products_of(const Manifest& manifest);

// The same without what only generation runs. Throws if nothing is left.
std::vector<Product> training_products(const Manifest& manifest);

// The forward pass on one token.
std::vector<Product> generation_products(const ModelDescription& model);

// Takes a layer's calls out of `products`, and returns them. A shape that another layer shares is in both.
std::vector<Product> take_layer(std::vector<Product>& products, Layer layer);

std::vector<ProblemRequest> as_requests(std::span<const Product> products);
std::vector<WorkloadGemm> as_workload(std::span<const Product> products);

}  // namespace xdna_gemm::cli
