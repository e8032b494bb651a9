//! Finds where one build of V8 keeps the fields of its objects.
//!
//! Offsets and instance types change between versions. Node exports most of them for debuggers, as constants named
//! `v8dbg_*`, which are read here from its file. The rest are fixed for each version, so an unknown version is refused.

use std::ops::Range;
use std::sync::Arc;

use fdtrace_ebpf::runtime::node as probes;
use rustc_hash::FxHashMap;

use super::microtasks::Microtasks;
use crate::event::gap::NodeProblem;
use crate::stack::runtime::node::names::is_launcher;
use crate::stack::symbols::elf::Elf;
use crate::stack::unwind::Module;

/// These are the versions of V8 in Node 18, 20, 22, 24, 25 and 26. Encodings change without notice,
/// and a wrong one gives wrong lines, so a version is listed only once the tests have passed on it.
const KNOWN_VERSIONS: [(u64, u64); 6] = [(10, 2), (11, 3), (12, 4), (13, 6), (14, 1), (14, 6)];
const KNOWN_NODES: [u32; 6] = [18, 20, 22, 24, 25, 26];
const MAJOR_SYMBOL: &str = "_ZN2v88internal7Version6major_E";
const MINOR_SYMBOL: &str = "_ZN2v88internal7Version6minor_E";
const BYTECODE_SIZES_SYMBOL: &[u8] = b"_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";

/// The layout of one build. Unless it says otherwise, a field named `object_field` is the offset in bytes of that field
/// in that object. `function` is a `JSFunction`, and `shared` is a `SharedFunctionInfo`.
#[derive(Debug, Default)]
pub struct Layout {
    /// The major version of Node that has this V8.
    pub node_major: u32,
    pub types: InstanceTypes,
    pub function_shared: u64,
    pub shared_name: u64,
    pub shared_script: u64,
    /// This field holds the function that evaluated the script. A build need not tell where it is.
    pub script_evaluator: Option<u64>,
    /// The upper half of the word at this offset is the function's index in its script.
    pub shared_flags: u64,
    /// Whether the next word starts with a number that no other function has.
    pub has_unique_ids: bool,
    /// The index of the slot at which a `ScopeInfo`'s variables start.
    pub scope_first_variable: u64,
    pub bytecode_data: u64,
    pub bytecode_positions: u64,
    /// This field holds the deoptimization data or, in baseline code, the bytecode.
    pub code_data: u64,
    pub code_positions: u64,
    pub code_start: u64,
    pub code_flags: u64,
    pub code_size: u64,
    /// Whether instructions lie in an `InstructionStream`. In Node 18 they lie in the `Code` itself.
    pub has_streams: bool,
    /// The size of the header of the object that holds the instructions.
    pub stream_header: u64,
    /// The `CodeKind` of baseline code. Maglev's and TurboFan's are the next two.
    pub baseline_kind: u64,
    /// This and the next two are indexes in the deoptimization data.
    pub deopt_literals_index: u64,
    pub deopt_shared_index: u64,
    pub deopt_inlinings_index: u64,
    /// How many flags a position table keeps below each code offset.
    pub position_flag_bits: u32,
    /// Whether `translation` knows this version. Earlier ones use Maglev only under a flag.
    pub has_translations: bool,
    /// What the probes need in order to note a stack's awaiters. It is all zeros for a build that does not tell.
    pub awaiters: probes::Layout,
    /// The link-time addresses of the code that calls each microtask.
    pub microtask_runner: Range<u64>,
}

/// The numbers by which a map says what its object is. A field named `first_*` starts a range of related types.
#[derive(Debug, Default)]
pub struct InstanceTypes {
    pub shared: u16,
    pub script: u16,
    pub scope: u16,
    pub bytecode: u16,
    pub interpreter_data: u16,
    pub code: u16,
    pub first_uncompiled: u16,
    pub fixed_array: u16,
    pub weak_list: u16,
    pub property_array: u16,
    pub first_object: u16,
    pub byte_arrays: [u16; 2],
    pub debug_info: u16,
    pub first_function: u16,
}

/// The values of the exported constants, by their symbols' names.
struct Constants(FxHashMap<String, u64>);

impl Layout {
    /// Returns `None` if `module` does not hold V8, and an error if it holds a V8 that cannot be read.
    pub fn of(module: &Module) -> Result<Option<Arc<Self>>, NodeProblem> {
        module.cached("V8's layout", || Self::read(module))
    }

    fn read(module: &Module) -> Result<Option<Arc<Self>>, NodeProblem> {
        let Some(elf) = module.file().map(|file| &file.elf) else { return Ok(None) };
        let is_wanted = |name: &[u8]| {
            name.starts_with(b"v8dbg_") || name == MAJOR_SYMBOL.as_bytes() || name == MINOR_SYMBOL.as_bytes()
        };
        let constants = elf.exported_symbols().filter(|symbol| is_wanted(symbol.name)).map(|symbol| {
            // A constant that is zero takes no room in the file.
            let value = elf.bytes_at(symbol.addresses.start, 4).and_then(|bytes| bytes.first_chunk().copied());
            (String::from_utf8_lossy(symbol.name).into_owned(), value.map_or(0, u32::from_le_bytes).into())
        });
        let constants = Constants(constants.collect());
        if constants.0.is_empty() && !module.name.starts_with("libnode.") && !is_standalone_node(module, elf) {
            return Ok(None);
        }
        Ok(Some(Arc::new(constants.layout(elf)?)))
    }

    /// The offsets by which the probes and the decoder both identify a function.
    pub fn functions(&self) -> probes::FunctionLayout {
        probes::FunctionLayout {
            shared: self.function_shared as u8,
            script: self.shared_script as u8,
            index: self.shared_flags as u8,
            unique_id: if self.has_unique_ids { (self.shared_flags + 8) as u8 } else { 0 },
        }
    }
}

/// Whether `module` is a Node program with V8 linked in. A launcher for libnode has the same name, but is far smaller.
fn is_standalone_node(module: &Module, elf: &Elf) -> bool {
    const MIN_SIZE_WITH_V8: usize = 20_000_000;
    is_launcher(&module.name) && elf.bytes.len() > MIN_SIZE_WITH_V8
}

/// Reads the size of each bytecode instruction at each of the three operand widths. A stripped build may lack the
/// table's symbol.
pub fn bytecode_sizes(module: &Module) -> Option<Vec<u8>> {
    /// The table has three rows, with one byte for each of up to 256 opcodes.
    const MAX_TABLE_SIZE: u64 = 1024;
    module.cached("V8's bytecode sizes", || {
        let elf = &module.file()?.elf;
        let table = elf.symbols().find(|symbol| symbol.name == BYTECODE_SIZES_SYMBOL)?.addresses;
        Some(elf.bytes_at(table.start, (table.end - table.start).min(MAX_TABLE_SIZE))?.to_vec())
    })
}

impl Constants {
    /// Returns the value of the first of `names` that is exported. A name that ends in `__` is a prefix, because the
    /// type that follows it differs between versions.
    fn find(&self, names: &[&str]) -> Result<u64, NodeProblem> {
        /// An offset or an instance type fits in 16 bits, so a larger value is corrupt.
        const MAX_VALUE: u64 = u16::MAX as u64;
        let with_any_type =
            |start: &str| self.0.iter().find(|(name, _)| name.starts_with(start)).map(|(_, value)| value);
        let value = names
            .iter()
            .map(|name| format!("v8dbg_{name}"))
            .find_map(|name| if name.ends_with("__") { with_any_type(&name) } else { self.0.get(&name) });
        let missing = || NodeProblem::MissingConstant { symbol: format!("v8dbg_{}", names[0]).into() };
        value.copied().filter(|&value| value <= MAX_VALUE).ok_or_else(missing)
    }

    fn layout(&self, elf: &Elf) -> Result<Layout, NodeProblem> {
        let get = |name: &str| self.find(&[name]);
        let kind = |name: &str| get(&format!("type_{name}__")).map(|kind| kind as u16);
        if get("TaggedSize")? != 8 {
            return Err(NodeProblem::CompressedPointers);
        }
        let version = self.0.get(MAJOR_SYMBOL).copied().zip(self.0.get(MINOR_SYMBOL).copied());
        let (major, minor) = version.ok_or(NodeProblem::MissingVersion)?;
        let Some(known) = KNOWN_VERSIONS.iter().position(|&known| known == (major, minor)) else {
            return Err(NodeProblem::UnknownVersion { major, minor, known_nodes: KNOWN_NODES.into() });
        };
        // The numbers that are written out below are not among the exported constants.
        let is_node_18 = major == 10;
        let is_before_22 = major <= 11;
        let code = |name: &str, in_node_20| {
            if major == 11 { Ok(in_node_20) } else { get(&format!("class_Code__{name}__")) }
        };
        let deopt_index = |names: &[&str], in_node_18| if is_node_18 { Ok(in_node_18) } else { self.find(names) };
        let holder = if is_node_18 { "Code" } else { "InstructionStream" };
        let microtasks = Microtasks::find(elf).unwrap_or_default();
        Ok(Layout {
            node_major: KNOWN_NODES[known],
            types: InstanceTypes {
                shared: kind("SharedFunctionInfo")?,
                script: kind("Script")?,
                scope: kind("ScopeInfo")?,
                bytecode: kind("BytecodeArray")?,
                interpreter_data: kind("InterpreterData")?,
                code: kind("Code")?,
                first_uncompiled: kind("UncompiledDataWithPreparseData")?,
                fixed_array: kind("FixedArray")?,
                weak_list: kind("WeakArrayList")?,
                property_array: kind("PropertyArray")?,
                first_object: kind("JSObject")?,
                byte_arrays: [kind("ByteArray")?, kind("TrustedByteArray").or(kind("ByteArray"))?],
                debug_info: kind("DebugInfo")?,
                first_function: kind("JSFunction")?,
            },
            function_shared: get("class_JSFunction__shared__")?,
            shared_name: get("class_SharedFunctionInfo__name_or_scope_info__")?,
            shared_script: self.shared_script()?,
            script_evaluator: self
                .find(&[
                    "class_Script__eval_from_shared_or_wrapped_arguments__",
                    "class_Script__eval_from_shared_or_wrapped_arguments_or_sfi_table__",
                ])
                .ok(),
            shared_flags: get("class_SharedFunctionInfo__flags__")?,
            has_unique_ids: major >= 12,
            scope_first_variable: get("scopeinfo_idx_first_vars")?,
            bytecode_data: get("class_BytecodeArray__data__")?,
            bytecode_positions: if is_before_22 { 32 } else { 24 },
            code_data: if is_before_22 { 16 } else { 8 },
            code_positions: if is_before_22 { 24 } else { 16 },
            code_start: code("instruction_start", 40)?,
            code_flags: code("flags", 48)?,
            code_size: code("instruction_size", 56)?,
            has_streams: !is_node_18,
            stream_header: get(&format!("class_{holder}__instruction_start__"))?,
            baseline_kind: get("CodeKindBaseline")?,
            deopt_literals_index: deopt_index(&["DeoptimizationDataLiteralArrayIndex"], 2)?,
            deopt_shared_index: deopt_index(
                &["DeoptimizationDataWrappedSharedFunctionInfoIndex", "DeoptimizationDataSharedFunctionInfoIndex"],
                6,
            )?,
            deopt_inlinings_index: deopt_index(&["DeoptimizationDataInliningPositionsIndex"], 7)?,
            has_translations: major >= 13,
            position_flag_bits: if major >= 14 { 2 } else { 1 },
            // The frames on the stack can be read without this.
            awaiters: self.awaiters(&microtasks, is_before_22).unwrap_or_default(),
            microtask_runner: microtasks.runner,
        })
    }

    fn shared_script(&self) -> Result<u64, NodeProblem> {
        self.find(&["class_SharedFunctionInfo__script__", "class_SharedFunctionInfo__script_or_debug_info__"])
    }

    fn awaiters(&self, microtasks: &Microtasks, is_before_22: bool) -> Result<probes::Layout, NodeProblem> {
        let get = |name: &str| self.find(&[name]).map(|value| value as u16);
        let kind = |name: &str| get(&format!("type_{name}__"));
        Ok(probes::Layout {
            thread_isolate: microtasks.thread_isolate,
            isolate_microtask: microtasks.isolate_microtask,
            function_context: get("class_JSFunction__context__")?,
            shared_script: self.shared_script()? as u16,
            map_native_context: get("class_Map__native_context__")?,
            // Later versions have a member for the embedder's data first.
            first_member: if is_before_22 { 8 } else { 16 },
            types: probes::InstanceTypes {
                fulfill_job: kind("PromiseFulfillReactionJobTask")?,
                reject_job: kind("PromiseRejectReactionJobTask")?,
                thenable_job: kind("PromiseResolveThenableJobTask")?,
                promise: kind("JSPromise")?,
                reaction: kind("PromiseReaction")?,
                capability: kind("PromiseCapability")?,
                function: kind("JSFunction")?,
                // The types of contexts are in alphabetical order, and only those of scripts and `with` come later.
                await_context: get("FirstContextType")?,
                native_context: get("LastContextType")?.saturating_sub(2),
                async_function: kind("JSAsyncFunctionObject")?,
                async_generator: kind("JSAsyncGeneratorObject")?,
                generator_request: kind("AsyncGeneratorRequest")?,
                oddball: kind("Oddball")?,
            },
        })
    }
}
