//! The fuzz harness for HotSpot. It reads any bytes as the memory of a JVM, with its tables, its code and a stack.

use std::sync::Arc;

use super::Jvm;
use super::decoder::JvmDecoder;
use super::hotspot::{KNOWN_RELEASES, TABLE_SYMBOLS};
use super::release::{Engine, known_release};
use crate::fuzz::Harness;
use crate::os::Memory;
use crate::stack::application::Application;
use crate::stack::walk::Program;
use crate::stack::{AddressSpace, Module, ProcessRuntime, Registers, StackCopy, StackResolver, StackWalker};

pub const HOTSPOT: Harness = Harness { name: "hotspot", samples: || KNOWN_RELEASES.map(sample).into(), read };

// An input starts with the JVM's banner. A stack follows, whose first word stands for the instruction pointer, and then
// the exported variables.
const STACK: u64 = 64;
const VARIABLES: u64 = STACK + 8 * STACK_WORDS;
const STACK_WORDS: u64 = 26;

/// The variables that describe the tables, with their values. In a sample, each entry is five words: two names, whether
/// it is static, and its value twice. The first three variables point to the tables.
#[rustfmt::skip]
const TABLE_VARIABLES: [(&str, u64); 15] = [
    ("Structs", 0), ("Types", 0), ("IntConstants", 0),
    ("StructEntryArrayStride", 40), ("StructEntryTypeNameOffset", 0), ("StructEntryFieldNameOffset", 8),
    ("StructEntryIsStaticOffset", 16), ("StructEntryOffsetOffset", 24), ("StructEntryAddressOffset", 32),
    ("TypeEntryArrayStride", 40), ("TypeEntryTypeNameOffset", 0), ("TypeEntrySizeOffset", 24),
    ("IntConstantEntryArrayStride", 40), ("IntConstantEntryNameOffset", 0), ("IntConstantEntryValueOffset", 24),
];
const INTERPRETER: u64 = 0x10_0000;
const CALL_STUB_RETURN: u64 = 0x20_0000;

fn read(bytes: &[u8]) -> bool {
    let Ok(release) = known_release(bytes) else { return false };
    let names = TABLE_VARIABLES.map(|(name, _)| format!("{TABLE_SYMBOLS}{name}").into_bytes());
    let symbols = names.into_iter().zip((VARIABLES..).step_by(8)).collect();
    let stack = bytes.get(STACK as usize..VARIABLES as usize).unwrap_or_default().to_vec();
    let mut copy = StackCopy { start: STACK, bytes: stack, notes: vec![[0, 0]], ..StackCopy::default() };
    copy.registers = Registers { ip: copy.word_at(STACK).unwrap_or(0), sp: STACK, ..Registers::default() };

    Application::with_file("empty", b"", |application| {
        let engine = Arc::new(Module::new("libjvm.so".into(), None));
        let make_decoder = JvmDecoder::factory(engine.name.clone(), Engine { release, symbols });
        let program = Program { runtime: &Jvm, engine, application: application.clone() };
        let mut runtime = ProcessRuntime::new(program, make_decoder, Memory::holding(bytes));
        let space = AddressSpace::default();
        let (_, stack) = StackWalker::default().walk(&copy, &space, Some(&mut runtime), &mut Default::default());
        let stack = StackResolver::default().resolve(&stack.unwrap());
        let places: Vec<_> = stack.frames.iter().map(|frame| (frame.file.as_deref(), frame.line)).collect();
        stack.complete && places == [300, 7, 300].map(|line| (Some("shop/Main.java"), Some(line)))
    })
}

/// Composes a JVM whose stack has a compiled method that is inlined into itself, an interpreted one, and the call stub.
/// Its structs have the fields of every release.
fn sample(release: u32) -> Vec<u8> {
    let version = if release == 8 { "25.1-b01".into() } else { release.to_string() };
    let mut image =
        Image { bytes: format!("VM ({version}) for linux-amd64").into_bytes(), release, entries: Default::default() };
    image.bytes.resize(VARIABLES as usize, 0);
    image.words(&TABLE_VARIABLES.map(|(_, value)| value));
    let (method, bytecode) = image.method();
    let return_address = image.code_heap(method);
    image.counters();
    let queue = image.object(&[("StubQueue::_stub_buffer", INTERPRETER), ("StubQueue::_buffer_limit", 0x1000)]);
    image.statics(&[
        ("AbstractInterpreter::_code", queue),
        ("StubRoutines::_call_stub_return_address", CALL_STUB_RETURN),
    ]);
    image.object(&[("JavaCallWrapper::_anchor", 0)]);
    image.object(
        &["JavaFrameAnchor::_last_Java_sp", "JavaFrameAnchor::_last_Java_pc", "JavaFrameAnchor::_last_Java_fp"]
            .map(|name| (name, 0)),
    );
    image.entry(CONSTANTS, ["frame::entry_frame_call_wrapper_offset", ""], false, -6i64 as u64);

    let slot = |index: u64| STACK + 8 * index;
    let compiled = [(0, return_address), (2, slot(12)), (3, INTERPRETER + 1)];
    let interpreted =
        [(4, bytecode + 5), (5, bytecode + 5), (9, method), (11, slot(14)), (12, slot(20)), (13, CALL_STUB_RETURN)];
    let call_stub = [(14, slot(22))];
    for (index, word) in [&compiled[..], &interpreted, &call_stub].concat() {
        image.write(slot(index), word);
    }
    for (index, entries) in (0..).zip(std::mem::take(&mut image.entries)) {
        let table = image.words(&[entries, vec![0]].concat());
        image.write(VARIABLES + 8 * index, table);
    }
    image.bytes
}

// These are the indexes of the tables.
const FIELDS: usize = 0;
const TYPES: usize = 1;
const CONSTANTS: usize = 2;

/// The memory of a sample, from address 0 on. A method that adds something returns its address.
struct Image {
    bytes: Vec<u8>,
    release: u32,
    entries: [Vec<u64>; 3],
}

impl Image {
    fn end(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn add(&mut self, bytes: &[u8]) -> u64 {
        let address = self.end();
        self.bytes.extend(bytes);
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
        address
    }

    fn words(&mut self, words: &[u64]) -> u64 {
        self.add(bytemuck::cast_slice(words))
    }

    fn write(&mut self, address: u64, word: u64) {
        self.bytes[address as usize..][..8].copy_from_slice(&word.to_le_bytes());
    }

    fn name(&mut self, name: &str) -> u64 {
        self.add(&[name.as_bytes(), b"\0"].concat())
    }

    fn entry(&mut self, table: usize, names: [&str; 2], is_static: bool, value: u64) {
        let [first, second] = names.map(|name| self.name(name));
        self.entries[table].extend([first, second, is_static.into(), value, value]);
    }

    fn field(&mut self, name: &str, is_static: bool, value: u64) {
        self.entry(FIELDS, name.rsplit_once("::").unwrap().into(), is_static, value);
    }

    /// Adds a struct in which each field takes a word. Whatever is added next follows it directly.
    fn object(&mut self, fields: &[(&str, u64)]) -> u64 {
        for (&(name, _), offset) in fields.iter().zip((0..).step_by(8)) {
            self.field(name, false, offset);
        }
        self.words(&fields.iter().map(|&(_, value)| value).collect::<Vec<_>>())
    }

    fn statics(&mut self, fields: &[(&str, u64)]) {
        for &(name, value) in fields {
            let address = self.words(&[value]);
            self.field(name, true, address);
        }
    }

    /// Encodes the bytes of numbers in this release's UNSIGNED5.
    fn encoded(&self, bytes: &[u8]) -> Vec<u8> {
        bytes.iter().map(|byte| byte + u8::from(self.release >= 21)).collect()
    }

    /// Returns the addresses of the `Method` and of its bytecode, which has line 7 and then, from index 4 on, line 300.
    fn method(&mut self) -> (u64, u64) {
        let symbols = ["shop/Main", "main", "Main.java"];
        let [class_name, name, file] =
            symbols.map(|text| self.add(&[&[text.len() as u8, 0], text.as_bytes()].concat()));
        self.field("Symbol::_length", false, 0);
        self.field("Symbol::_body", false, 2);
        let loader = self.object(&[("ClassLoaderData::_class_loader", 1)]);
        #[rustfmt::skip]
        let class = self.object(&[
            ("Klass::_name", class_name), ("InstanceKlass::_source_file_name_index", 2),
            ("Klass::_class_loader_data", loader), ("InstanceKlass::_class_loader_data", loader),
        ]);
        let pool = self.object(&[
            ("ConstantPool::_length", 3),
            ("ConstantPool::_pool_holder", class),
            ("ConstantPool::_source_file_name_index", 2),
        ]);
        self.words(&[0, name, file]);
        self.entry(TYPES, ["ConstantPool", ""], false, 24);
        #[rustfmt::skip]
        let constant = self.object(&[
            ("ConstMethod::_constants", pool), ("ConstMethod::_constMethod_size", 8), ("ConstMethod::_code_size", 8),
            ("ConstMethod::_name_index", 1), ("ConstMethod::_flags", 1), ("ConstMethod::_flags._flags", 1),
        ]);
        let bytecode = self.words(&[0]);
        self.add(&[&[7, 0xFF], &self.encoded(&[8, 202, 6])[..], &[0]].concat());
        self.entry(TYPES, ["ConstMethod", ""], false, bytecode - constant);
        for name in ["ConstMethod::_has_linenumber_table", "ConstMethodFlags::_misc_has_linenumber_table"] {
            self.entry(CONSTANTS, [name, ""], false, 1);
        }
        (self.object(&[("Method::_constMethod", constant), ("Method::_access_flags", 1)]), bytecode)
    }

    /// Adds a heap with one compilation of `method`, and returns the return address of its call.
    fn code_heap(&mut self, method: u64) -> u64 {
        // These are distances from the start of the blob.
        const METADATA: u64 = 256;
        const CALLS: u64 = METADATA + 8;
        const SCOPES: u64 = CALLS + 8;
        const CODE: u64 = SCOPES + 8;
        const HANDLER: u64 = CODE + 32;
        let name = self.name("nmethod");
        #[rustfmt::skip]
        let fields = |blob: u64| [
            ("CodeBlob::_name", name), ("CodeBlob::_size", HANDLER), ("CodeBlob::_frame_size", 4),
            ("CodeBlob::_code_offset", CODE), ("CodeBlob::_code_begin", blob + CODE),
            ("CodeBlob::_mutable_data", blob), ("CodeBlob::_relocation_size", METADATA),
            ("CompiledMethod::_method", method), ("CompiledMethod::_scopes_data_begin", blob + SCOPES),
            ("CompiledMethod::_deopt_handler_begin", blob + HANDLER), ("CompiledMethod::_deopt_mh_handler_begin", 0),
            ("nmethod::_method", method), ("nmethod::_compile_id", 1), ("nmethod::_orig_pc_offset", 8),
            ("nmethod::_deoptimize_offset", HANDLER), ("nmethod::_deoptimize_mh_offset", 0),
            ("nmethod::_deopt_handler_offset", HANDLER), ("nmethod::_deopt_mh_handler_offset", 0),
            ("nmethod::_immutable_data", blob), ("nmethod::_metadata_offset", METADATA),
            ("nmethod::_scopes_pcs_offset", CALLS), ("nmethod::_dependencies_offset", SCOPES),
            ("nmethod::_scopes_data_offset", SCOPES),
        ];
        for (&(name, _), offset) in fields(0).iter().zip((0..).step_by(8)) {
            self.field(name, false, offset);
        }
        let block = self.object(&[("HeapBlock::Header::_used", 1)]);
        let blob = self.end();
        self.words(&fields(blob).map(|(_, value)| value));
        self.bytes.resize((blob + METADATA) as usize, 0);
        // The one call returns to offset 16 of the code. Its scope is at offset 4, and that of its caller at offset 1.
        self.words(&[method, 16 | 4 << 32]);
        self.add(&self.encoded(&[0, 0, 1, 1, 1, 1, 6]));
        self.entry(TYPES, ["HeapBlock", ""], false, blob - block);
        self.entry(TYPES, ["PcDesc", ""], false, 8);
        self.field("PcDesc::_pc_offset", false, 0);
        self.field("PcDesc::_scope_decode_offset", false, 4);

        let map = self.add(&[0, 1, 2, 1, 2, 0xFF]);
        self.field("VirtualSpace::_low_boundary", false, 0);
        self.field("VirtualSpace::_high_boundary", false, 8);
        #[rustfmt::skip]
        let heap = self.object(&[
            ("CodeHeap::_memory", block), ("CodeHeap::end", block + 6 * 64), ("CodeHeap::_segmap", map), ("CodeHeap::_log2_segment_size", 6),
        ]);
        let heaps = self.words(&[heap]);
        let array = self.object(&[
            ("GenericGrowableArray::_len", 1),
            ("GrowableArrayBase::_len", 1),
            ("GrowableArray<int>::_data", heaps),
        ]);
        self.statics(&[("CodeCache::_heap", heap), ("CodeCache::_heaps", array)]);
        blob + CODE + 16
    }

    fn counters(&mut self) {
        for (name, offset) in
            [("PerfDataEntry::entry_length", 0), ("PerfDataEntry::name_offset", 8), ("PerfDataEntry::data_offset", 16)]
        {
            self.field(name, false, offset);
        }
        let prologue = self.object(&[
            ("PerfDataPrologue::accessible", 1),
            ("PerfDataPrologue::entry_offset", 24),
            ("PerfDataPrologue::num_entries", 1),
        ]);
        self.words(&[64, 32, 24, 0]);
        self.name("java.cls.unloadedClasses");
        let heap = self.object(&[("CollectedHeap::_total_collections", 0)]);
        self.statics(&[("Universe::_collectedHeap", heap), ("PerfMemory::_prologue", prologue)]);
    }
}
