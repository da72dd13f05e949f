#include "gemm/products.hpp"

#include <algorithm>
#include <set>

#include "support/fail.hpp"

namespace xdna_gemm::cli {
namespace {

constexpr std::string_view generation_word = "generate";

std::string_view first_word(std::string_view name) { return name.substr(0, name.find(' ')); }

// `manifest` and PyTorch's recorder both start a role with its pass.
Pass pass_named_by(std::string_view role) {
  for (const Pass pass : {Pass::dx, Pass::dw}) {
    if (first_word(role) == to_string(pass)) return pass;
  }
  return Pass::forward;
}

// A product goes with its last role.
template <class Predicate>
void erase_roles(std::vector<Product>& products, Predicate unwanted) {
  std::erase_if(products, [&](const Product& product) {
    return !product.roles.empty() && std::ranges::all_of(product.roles, unwanted);
  });
  for (Product& product : products) std::erase_if(product.roles, unwanted);
}

}  // namespace

Index Product::calls() const {
  Index sum = roles.empty() ? 1 : 0;
  for (const ProductRole& role : roles) sum += role.calls;
  return sum;
}

std::vector<std::string> Product::role_names() const {
  std::vector<std::string> names(roles.size());
  std::ranges::transform(roles, names.begin(), &ProductRole::name);
  return names;
}

std::vector<Product> products_of(std::span<const WorkloadGemm> workload) {
  std::vector<Product> products;
  for (const WorkloadGemm& gemm : workload) {
    Product& product = products.emplace_back(Product{gemm.shape});
    for (const Role& role : gemm.roles)
      product.roles.push_back({to_string(role), role.pass, role.layer, role.calls});
  }
  return products;
}

// A family that has no problems of its own repeats another's, roles and all.
std::vector<Product> products_of(const Manifest& manifest) {
  std::vector<Product> products;
  std::set<Shape> seen;
  for (const Family& family : manifest.families) {
    for (const Problem& problem : family.problems) {
      if (!seen.insert(problem.shape).second) continue;
      Product& product = products.emplace_back(Product{problem.shape});
      for (const auto& [name, calls] : problem.roles)
        product.roles.push_back({.name = name, .pass = pass_named_by(name), .calls = calls});
    }
  }
  return products;
}

std::vector<Product> training_products(const Manifest& manifest) {
  std::vector<Product> products = products_of(manifest);
  // Without a model, a narrow family is given the other's problems with one row and no roles.
  if (manifest.families.size() > 1)
    std::erase_if(products, [](const Product& each) { return each.roles.empty() && each.shape.m == 1; });
  erase_roles(products, [](const ProductRole& role) { return first_word(role.name) == generation_word; });
  if (products.empty()) {
    fail(ErrorCode::invalid_argument,
         "{} lists only generation's products, and no training step: plan each shape on its own",
         manifest.path.string());
  }
  return products;
}

std::vector<Product> generation_products(const ModelDescription& model) {
  std::vector<Product> products = products_of(training_workload(model, 1, Weights::frozen));
  erase_roles(products, [](const ProductRole& role) { return role.pass != Pass::forward; });
  for (Product& product : products) {
    for (ProductRole& role : product.roles) role.name.replace(0, role.name.find(' '), generation_word);
  }
  return products;
}

std::vector<Product> take_layer(std::vector<Product>& products, Layer layer) {
  std::vector<Product> taken = products;
  std::erase_if(taken, [](const Product& product) { return product.roles.empty(); });
  erase_roles(taken, [&](const ProductRole& role) { return role.layer != layer; });
  erase_roles(products, [&](const ProductRole& role) { return role.layer == layer; });
  return taken;
}

std::vector<ProblemRequest> as_requests(std::span<const Product> products) {
  std::vector<ProblemRequest> requests;
  for (const Product& product : products) {
    ProblemRequest& request = requests.emplace_back(ProblemRequest{product.shape});
    for (const ProductRole& role : product.roles) request.roles.push_back({role.name, role.calls});
  }
  return requests;
}

std::vector<WorkloadGemm> as_workload(std::span<const Product> products) {
  std::vector<WorkloadGemm> workload;
  for (const Product& product : products) {
    WorkloadGemm& gemm =
        workload.emplace_back(WorkloadGemm{.shape = product.shape, .calls = product.calls()});
    for (const ProductRole& role : product.roles)
      gemm.roles.push_back({role.layer.value_or(Layer{}), role.pass, role.calls});
  }
  return workload;
}

}  // namespace xdna_gemm::cli
