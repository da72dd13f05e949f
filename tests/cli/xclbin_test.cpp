// inspect on an xclbin, bundle, and what loading a bundle refuses.
#include "xdna_gemm/xclbin.hpp"

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "tests/cli/program.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/xclbin_writer.hpp"
#include "xdna_gemm/file.hpp"
#include "xdna_gemm/manifest.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm::test {
namespace {

using Json = nlohmann::json;

constexpr Design oblong{.tile = {16, 8, 32}, .columns = 2};
constexpr Design square{
    .device = npu2, .tile = {16, 16, 16}, .columns = 2, .format = Format::bfp16, .b_layout = BLayout::row};

// Files as another build would leave them: x.xclbin, and a.bin and b.bin for two shapes.
struct Elsewhere : Program {
  explicit Elsewhere(const Design& design = oblong) {
    const Placement placement = compiler_placement(design, 0);
    folder.file("x.xclbin", make_xclbin(design, placement));
    write_stream_file(folder / "a.bin", encode_stream({64, 32, 128}, design, placement));
    write_stream_file(folder / "b.bin", encode_stream({192, 48, 64}, design, placement));
  }

  // Replaces a file of the bundle `out`, and keeps it sealed.
  void reseal(const std::function<Artefact&(Family&)>& choose, std::string_view contents) const {
    Manifest manifest = read_manifest(folder / "out");
    choose(manifest.families.front()) = hash_artefact(folder.file("out/other", contents));
    write_manifest(folder / "out", manifest);
  }
  void reseal_xclbin(std::string_view contents) const {
    reseal([](Family& family) -> Artefact& { return *family.xclbin; }, contents);
  }

  std::string failed_check(const std::string& name) const {
    for (const Json report = Json::parse(output("doctor --json --manifest out", 1));
         const Json& check : report["checks"]) {
      if (check["check"] == name) return check["passed"] == true ? "" : check["finding"];
    }
    return "not run";
  }
};

// The cores have programs, and nothing reaches them.
std::string without_routes(std::string xclbin) {
  for (std::size_t at = 0; (at = xclbin.find("\xF0\x03", at)) != std::string::npos;) xclbin[at] = '\xE0';
  return xclbin;
}

TEST_CASE("every design is read back from its xclbin") {
  const ScratchFolder folder;
  int seed = 0;
  for (Design design : {Design{}, Design{.device = npu2}, Design{.device = npu2, .format = Format::bfp16}}) {
    for (design.columns = 1; design.columns <= design.device.columns; design.columns *= 2) {
      for (const BLayout layout : {BLayout::col, BLayout::row}) {
        design.b_layout = layout;
        design.c_buffers = 1 + ++seed % 2;
        design.tile = {16 * (1 + seed % 3), 24 + 16 * (seed % 4), 64};
        INFO(to_string(design));
        const Placement placement = compiler_placement(design, seed);
        const Xclbin xclbin = read_xclbin(folder.file("x", make_xclbin(design, placement)));
        CHECK(xclbin.readings == std::vector<KernelReading>{
                                     {design.tile, core_kernel(design).vmac, layout, BLayout::row, 2, 4}});
        CHECK(std::tuple(xclbin.columns, xclbin.cores, xclbin.c_buffers, xclbin.partition_columns) ==
              std::tuple(design.columns, 4 * design.columns, design.c_buffers, design.device.columns));
        CHECK_NOTHROW(check_routes(xclbin, placement));
        CHECK_ERROR(check_routes(xclbin, default_placement(design)), "but the xclbin routes");
      }
    }
  }
}

TEST_CASE("a fused design is read back and is told from a plain one") {
  const ScratchFolder folder;
  const auto xclbin_of = [&](const Design& design, const Placement& placement) {
    return read_xclbin(folder.file("x", make_xclbin(design, placement)));
  };
  for (const Design& design : {fused_design, fast_design(npu2, Format::bfp16)}) {
    Design plain = design;
    plain.dataflow = Dataflow::plain;
    for (const Placement& placement : {default_placement(design), compiler_placement(design, 2)}) {
      const Xclbin xclbin = xclbin_of(design, placement);
      CHECK_NOTHROW(check_xclbin(xclbin, design));
      CHECK_NOTHROW(check_routes(xclbin, placement));
      CHECK_ERROR(check_xclbin(xclbin, plain), "the fused dataflow, but");
    }
    CHECK_ERROR(check_xclbin(xclbin_of(plain, default_placement(plain)), design), "row-major C, but");
  }

  const Xclbin xclbin = xclbin_of(fused_design, default_placement(fused_design));
  const auto refused = [&](const auto& damage, const char* cause) {
    Placement placement = default_placement(fused_design);
    damage(placement.slots[1]);
    CHECK_ERROR(check_routes(xclbin, placement), cause);
  };
  refused([](SlotPlacement& slots) { slots.drain.descriptors[3] = 2; }, "descriptor 2 of memory tile 1");
  refused([](SlotPlacement& slots) { slots.fill.locks[3] = 1; }, "lock 1 of memory tile 1");
  refused([](SlotPlacement& slots) { slots.pool_address = 4; }, "overlaps the xclbin's FIFO");
  refused([](SlotPlacement& slots) { slots.drain.index = 2; }, "which the stream does not start");
}

TEST_CASE("inspect and bundle take a fused design's files") {
  const Program files;
  const Placement placement = compiler_placement(fused_design, 0);
  files.folder.file("x.xclbin", make_xclbin(fused_design, placement));
  write_stream_file(files.folder / "a.bin", encode_stream({512, 128, 256}, fused_design, placement));
  CHECK(holds(files.output("inspect x.xclbin"), "filled by memory 3 write 5, drained by memory 3 read 3"));
  CHECK(Json::parse(files.output("inspect x.xclbin --json"))["dataflow"] == "fused");
  CHECK(holds(files.output("inspect a.bin"), "takes 2 from lock 20, gives 2 to lock 21, then 38"));
  const Json slots = Json::parse(files.output("inspect a.bin --json"))["memory_transfers"];
  REQUIRE(slots.size() == 4 * 16);
  CHECK(slots[9]["address_bytes"] == 0x28000 + 9216 / 8);
  CHECK(slots[9]["repeats"] == 2);

  files.output("bundle x.xclbin a.bin --rearms-barrier -o out");
  const Family family = read_manifest(files.folder / "out").families.at(0);
  CHECK(family.design == fused_design);
  CHECK(launch_shapes(family) == std::vector<Shape>{{512, 128, 256}});
  files.output("validate 500x100x200 70x300x9 --backend sim --against-backend exact --manifest out");
}

TEST_CASE("inspect describes an xclbin and says what it cannot know") {
  const Elsewhere files;
  CHECK(holds(files.output("inspect x.xclbin"),
              "2 columns, tile 16x8x32, sub-tiles 4x8x4, 2-byte inputs, 4-byte output, column-major B"));
  Json json = Json::parse(files.output("inspect x.xclbin --json"));
  CHECK(json["tile"] == Json{16, 8, 32});
  CHECK(json["columns"] == 2);
  CHECK(json["b_layout"] == "col");

  const Elsewhere ambiguous(square);
  CHECK(holds(ambiguous.output("inspect x.xclbin"), "column-major or row-major B"));
  json = Json::parse(ambiguous.output("inspect x.xclbin --json"));
  CHECK(json["tile"] == Json{16, 16, 16});
  CHECK(json["b_layout"].is_null());

  const std::string whole = read_file(files.folder / "x.xclbin", max_xclbin_bytes);
  files.folder.file("unrouted.xclbin", without_routes(whole));
  CHECK(holds(files.output("inspect unrouted.xclbin", 1), "no whole-array GEMM"));
  CHECK(Json::parse(files.output("inspect unrouted.xclbin --json", 1))["tile"].is_null());
  files.folder.file("cut.xclbin", whole.substr(0, whole.size() - 1));
  files.check_refused("inspect cut.xclbin", "cut.xclbin: it is cut short");
  files.folder.file("design.elf", "\177ELF\1\1\1");
  files.check_refused("inspect design.elf", "an ELF file");
}

TEST_CASE("bundle reads the design and the shapes off the files and sim runs the result") {
  for (const Design& design : {oblong, square}) {
    const Elsewhere files(design);
    files.output("bundle x.xclbin a.bin b.bin --rearms-barrier -o out");
    const Family family = read_manifest(files.folder / "out").families.at(0);
    CHECK(family.design == design);
    CHECK(family.rearms_barrier);
    CHECK(launch_shapes(family) == std::vector<Shape>{{64, 32, 128}, {192, 48, 64}});
    CHECK(files.failed_check("streams").empty());
    CHECK(holds(
        files.output("validate 64x32x128 70x9x200 --backend sim --against-backend exact --manifest out"),
        "the bundle's compiled streams"));
  }
}

TEST_CASE("bundle takes cores with compiled loop counts for one shape alone") {
  const Elsewhere files;
  Placement placement = compiler_placement(oblong, 0);
  placement.cores.clear();
  for (const auto& [name, launch] : {std::pair{"a.bin", Shape{64, 32, 128}}, {"b.bin", {64, 8, 64}}}) {
    placement.only_launch = launch;
    write_stream_file(files.folder / name, encode_stream(launch, oblong, placement));
  }
  files.check_refused("bundle x.xclbin a.bin b.bin -o out", "b.bin: it was compiled for other cores");
  files.check_refused("bundle x.xclbin a.bin --rearms-barrier -o out", "compiled in");
  files.output("bundle x.xclbin a.bin -o out");
  CHECK(read_manifest(files.folder / "out").toolchain == Toolchain::whole_array);
  files.output("validate 70x40x200 --backend sim --against-backend exact --manifest out");
}

TEST_CASE("bundle refuses files that do not belong together and writes nothing") {
  const Elsewhere files;
  write_stream_file(files.folder / "moved.bin",
                    encode_stream({64, 8, 64}, oblong, compiler_placement(oblong, 1)));
  files.check_refused("bundle x.xclbin moved.bin -o out", "moved.bin: the stream sends A through");
  files.check_refused("bundle x.xclbin a.bin a.bin -o out", "another stream is for 64x32x128");
  files.check_refused("bundle x.xclbin a.bin --b-layout row -o out", "with that --b-layout");
  files.check_refused("bundle a.bin x.xclbin -o out", "a.bin is not an xclbin");
  files.check_refused("bundle x.xclbin x.xclbin -o out", "it looks like an xclbin");
  CHECK(!std::filesystem::exists(files.folder / "out"));
  files.output("manifest gpt2 -o out");
  files.check_refused("bundle x.xclbin a.bin -o out", "would be lost");
}

TEST_CASE("a bundle whose xclbin is junk or another design does not load") {
  const Elsewhere files;
  files.output("bundle x.xclbin a.bin --rearms-barrier -o out");
  const std::string validate = "validate 64x32x128 --backend sim --manifest out";
  const auto check_refused = [&](const std::string& xclbin, const char* cause) {
    files.reseal_xclbin(xclbin);
    files.check_refused(validate, cause);
    CHECK(holds(files.failed_check("bundle"), cause));
  };
  const auto changed = [](auto member, auto value) {
    Design design = oblong;
    design.*member = value;
    return make_xclbin(design, compiler_placement(design, 0));
  };
  setenv("XDNA_GEMM_TRUST_XCLBIN", "1", 1);  // which excuses none of these
  check_refused("junk", "is not an xclbin");
  check_refused(changed(&Design::tile, Shape{32, 8, 16}), "it holds 2 columns, tile 32x8x16");
  check_refused(changed(&Design::columns, 4), "it holds 4 columns");
  check_refused(changed(&Design::b_layout, BLayout::row), "row-major B, row-major C, but");
  check_refused(changed(&Design::device, npu2), "sub-tiles 4x8x8");
  const std::string unreadable = without_routes(changed(&Design::columns, 2));
  files.reseal_xclbin(unreadable);
  files.output(validate);
  unsetenv("XDNA_GEMM_TRUST_XCLBIN");
  check_refused(unreadable, "XDNA_GEMM_TRUST_XCLBIN=1");

  files.reseal_xclbin(make_xclbin(oblong, compiler_placement(oblong, 1)));
  files.check_refused(validate, "but the xclbin routes");
  CHECK(holds(files.failed_check("streams"), "but the xclbin routes"));
}

TEST_CASE("sim says what is wrong with a stream that the bundle does have") {
  const Elsewhere files;
  files.output("bundle x.xclbin a.bin --rearms-barrier -o out");
  files.reseal([](Family& family) -> Artefact& { return family.builds.front().stream; },
               read_file(files.folder / "b.bin", max_stream_bytes));
  const Outcome outcome = files.run("validate 64x32x128 --backend sim --manifest out");
  CHECK(outcome.status == 2);
  CHECK(holds(outcome.err, "out/other fails its check: this is not a stream for 64x32x128"));
  CHECK(!holds(outcome.err, "no stream"));
}

TEST_CASE("sim says when a manifest has no compiled stream to check") {
  const Program program;
  program.output("manifest 8x8x8 --tile 16x8x16 -o out");
  const Outcome outcome = program.run("validate 8x8x8 --backend sim --manifest out --json");
  CHECK(holds(outcome.err, "no compiled stream is checked"));
  CHECK(holds(Json::parse(outcome.out)["subject"].value("backend_reason", ""),
              "no compiled stream is checked"));
}

}  // namespace
}  // namespace xdna_gemm::test
