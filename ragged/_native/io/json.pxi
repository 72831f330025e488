# Calls the JSON Lines scanner, and wraps its tree of columns.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libcpp.string cimport string
from libcpp.unordered_set cimport unordered_set
from libcpp.vector cimport vector

cdef extern from "json/lines.h" namespace "ragged::json" nogil:
    const int kKindCount, kSlack

    ctypedef uint8_t JsonKind "ragged::json::Kind"

    cdef struct Tally:
        int64_t records, first

    cdef cppclass Node:
        int64_t size()
        Node* member(string)
        void release()
        vector[JsonKind] kinds
        vector[uint64_t] items
        vector[int64_t] owners, repeated
        string key
        Tally[16] tallies
        Node* elements
        vector[Node*] members

    cdef cppclass Scanner:
        Node* root()
        void choose(vector[string]) except +
        void copy_text_to(char*)
        void scan(const char*, int64_t) except +
        bint is_full()
        int most_nesting
        size_t most_nodes
        unordered_set[string] raw
        vector[int64_t] lines
        vector[string] skipped
        int64_t line_count


cdef str as_name(const string& name):
    return name.decode("utf-8", "surrogatepass")


@cython.internal
cdef class ScannerOwner:
    cdef Scanner scanner
    cdef cnp.ndarray text


@cython.final
cdef class JsonNode:
    """A `Node` of node.h. Those within it are fetched on demand, since some are never needed."""

    cdef readonly cnp.ndarray kinds, items, owners, repeated
    # The bytes that the items of strings point into.
    cdef readonly cnp.ndarray text
    # For each kind of value: how many records have it, and the first that does.
    cdef readonly dict tallies
    # How many keys the objects have, all together.
    cdef readonly int64_t entry_count
    cdef ScannerOwner owner
    cdef Node* node
    cdef dict fetched

    def __init__(self):
        raise TypeError("only scan_json_lines makes these")

    def keys(self):
        return [as_name(member.key) for member in self.node.members if member.size()]

    def skipped_names(self):
        """The dotted names of what the whole scan skipped."""
        return [as_name(name) for name in self.owner.scanner.skipped]

    def member(self, str key):
        if key not in self.fetched:
            found = self.node.member(key.encode("utf-8", "surrogatepass"))
            self.fetched[key] = json_node(self.owner, found)
        return self.fetched[key]

    def elements(self):
        if None not in self.fetched:
            self.fetched[None] = json_node(self.owner, self.node.elements)
        return self.fetched[None]


cdef JsonNode json_node(ScannerOwner owner, Node* node):
    """Moves the values of a node into Python. None if it has none."""
    if node == NULL or node.size() == 0:
        return None
    cdef JsonNode made = JsonNode.__new__(JsonNode)
    made.owner, made.node, made.fetched = owner, node, {}
    made.kinds = copied_array(node.kinds.data(), node.size(), cnp.NPY_UINT8)
    made.items = copied_integers(node.items.data(), node.size())
    made.owners = copied_integers(node.owners.data(), node.owners.size())
    made.repeated = copied_integers(node.repeated.data(), node.repeated.size())
    made.text = owner.text
    made.tallies = {
        kind: (node.tallies[kind].records, node.tallies[kind].first)
        for kind in range(kKindCount)
        if node.tallies[kind].records
    }
    for member in node.members:
        made.entry_count += member.size()
    node.release()
    return made


def scan_json_lines(list texts, object chosen, object raw, int most_nesting, size_t most_nodes):
    """The node of the records, the line of each, the number of lines, and whether it is full."""
    cdef ScannerOwner owner = ScannerOwner()
    cdef Scanner* scanner = &owner.scanner
    cdef cnp.ndarray text
    cdef cnp.npy_intp room = sum(map(len, texts)) + kSlack
    if room >> 31:
        raise ValueError("the texts are too long")
    owner.text = cnp.PyArray_EMPTY(1, &room, cnp.NPY_UINT8, 0)
    scanner.copy_text_to(owner.text.data)
    scanner.most_nesting, scanner.most_nodes = most_nesting, most_nodes
    if chosen is not None:
        scanner.choose([name.encode("utf-8", "surrogatepass") for name in chosen])
    for name in raw:
        scanner.raw.insert(<string>name.encode("utf-8", "surrogatepass"))
    for buffer in filter(len, texts):
        text = bytes_in(buffer)
        with nogil:
            scanner.scan(text.data, text.shape[0])
    lines = copied_integers(scanner.lines.data(), scanner.lines.size())
    return json_node(owner, scanner.root()), lines, scanner.line_count, scanner.is_full()
