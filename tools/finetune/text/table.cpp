#include "text/table.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "text/text_file.hpp"
#include "text/unicode.hpp"

namespace finetune {
namespace {

constexpr std::size_t max_columns = 1 << 14;  // as in Excel

// The first that is outside quotes. Spreadsheets write semicolons where numbers have a decimal comma.
char find_separator(std::string_view header, const std::filesystem::path& file) {
  const bool named_tsv = file.extension() == ".tsv" || file.extension() == ".TSV";
  bool quoted = false;
  for (const char letter : header) {
    quoted ^= letter == '"';
    if (!quoted && !named_tsv && (letter == ',' || letter == ';' || letter == '\t')) return letter;
  }
  return named_tsv ? '\t' : ',';
}

// Cuts lines into the cells of a row, by RFC 4180.
class RowReader {
 public:
  explicit RowReader(const std::filesystem::path& file) : file_(file) {}

  // Returns whether the line ends a row, which cells() then holds.
  bool add(const TextPiece& line) {
    if (place_ != Place::quoted && !start_row(line)) return false;
    for (const char letter : line.text) add(letter);
    return place_ != Place::quoted;
  }

  void finish() const {
    if (place_ == Place::quoted) refuse("a quote that is never closed");
  }

  const std::vector<std::string>& cells() const { return cells_; }
  const Record& record() const { return record_; }  // with no fields yet

  [[noreturn]] void refuse(std::string_view found) const {
    record_.refuse(
        "{}. Put quotes around a cell that has a separator, a quote or a line end, and double the quotes in "
        "it; or read the file as it is, with --data-format text",
        found);
  }

 private:
  enum class Place { cell_start, plain, quoted, after_quote };

  // Returns false for a line that is no row.
  bool start_row(const TextPiece& line) {
    if (line.text.find_first_not_of(" \n") == std::string_view::npos) return false;
    if (separator_ == 0 && line.text.starts_with("sep=") && line.text.size() == 6) {  // a hint for Excel
      separator_ = line.text[4];
      return false;
    }
    if (separator_ == 0) separator_ = find_separator(line.text, file_);
    if (cells_.empty()) spaced_ = line.text.find(std::string{separator_, ' '}) != std::string_view::npos;
    record_ = {{}, fmt::format("{}, line {}", file_.string(), line.first_line), line.offset_bytes};
    cells_.assign(1, {});
    place_ = Place::cell_start;
    return true;
  }

  void add(char letter) {
    if (place_ == Place::quoted) {
      if (letter == '"')
        place_ = Place::after_quote;
      else
        cells_.back() += letter;
    } else if (letter == separator_) {
      if (cells_.size() == max_columns) refuse(fmt::format("over {} cells", max_columns));
      cells_.emplace_back();
      place_ = Place::cell_start;
    } else if (letter == ' ' && place_ == Place::cell_start && spaced_) {
      return;
    } else if (letter == '"' && place_ != Place::plain) {
      if (place_ == Place::after_quote) cells_.back() += letter;
      place_ = Place::quoted;
    } else if (letter != '\n') {
      if (place_ == Place::after_quote) refuse("text after a closing quote");
      cells_.back() += letter;
      place_ = Place::plain;
    }
  }

  const std::filesystem::path& file_;
  char separator_ = 0;
  bool spaced_ = false;  // the header has a space after a separator, so cells do too
  Place place_ = Place::cell_start;
  Record record_;
  std::vector<std::string> cells_;
};

}  // namespace

TableHeader::TableHeader(std::vector<std::string> names, std::filesystem::path file)
    : names_(std::move(names)), file_(std::move(file)) {
  for (std::string& name : names_)
    name.erase(name.find_last_not_of(' ') + 1).erase(0, name.find_first_not_of(' '));
}

std::optional<std::size_t> TableHeader::find(std::string_view column) const {
  const bool has_exact = std::ranges::count(names_, column) > 0;
  const auto matches = [&](const std::string& name) {
    return has_exact ? name == column : lower_case(name) == lower_case(std::string(column));
  };
  const auto count = std::ranges::count_if(names_, matches);
  if (count > 1) refuse("more than one", column);
  if (count == 0) return std::nullopt;
  return std::ranges::find_if(names_, matches) - names_.begin();
}

std::size_t TableHeader::require(std::string_view column) const {
  if (const auto found = find(column)) return *found;
  refuse("no", column);
}

void TableHeader::refuse(std::string_view how_many, std::string_view column) const {
  fail(ErrorCode::bad_file,
       "{} has {} column '{}'; its header has {:.300}. Choose one with --text-column, or two with "
       "--prompt-column and --answer-column, or read the file as it is, with --data-format text",
       file_.string(), how_many, column, fmt::format("'{}'", fmt::join(names_, "', '")));
}

void for_each_table_record(const xdna_gemm::InputFile& file,
                           const std::function<RecordJson(const TableHeader&)>& choose,
                           const VisitRecord& visit) {
  RowReader row(file.path());
  RecordJson columns;
  std::size_t width = 0;  // until the header is read
  for_each_piece(file, {"\n"}, [&](const TextPiece& line) {
    if (!row.add(line)) return;
    const std::vector<std::string>& cells = row.cells();
    if (width == 0) {
      columns = choose({cells, file.path()});
      width = cells.size();
      return;
    }
    if (cells.size() != width) row.refuse(fmt::format("{} cells under a header of {}", cells.size(), width));
    if (std::ranges::all_of(cells, &std::string::empty)) return;
    Record record = row.record();
    for (const auto& [name, column] : columns.items()) {
      if (const std::string& cell = cells[column.get<std::size_t>()]; !cell.empty())
        record.fields[name] = cell;
    }
    visit(record);
  });
  row.finish();
}

}  // namespace finetune
