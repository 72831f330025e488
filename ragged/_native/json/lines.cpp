// The scanner is compiled here, apart from the Cython module, which is optimised only lightly.
#include "json/lines.h"

namespace ragged::json {

void Scanner::scan(const char* text, Index size) {
  for (Cursor cursor(text, text + size); !cursor.is_at_end() && !is_full();) {
    cursor.take_here("\xef\xbb\xbf");  // files that were joined each bring a byte-order mark
    const char* const begin = cursor.at();
    if (!cursor.end_of_line()) read_line(cursor, begin);
    line_count += !is_full();
  }
}

}  // namespace ragged::json
