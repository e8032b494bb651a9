//! Decodes one frame of the JVM's generated code: the Java methods that run in it, and the way to its caller.
//!
//! | The frame of | Its methods | Its caller |
//! |---|---|---|
//! | The interpreter | One, in a slot of the frame | By the frame pointer |
//! | Compiled code | Those that the compiler has recorded for the call | By the frame's fixed size |
//! | The call stub | None | The thread's previous Java frame, beyond the native code that called Java |

use std::sync::Arc;

use fdtrace_ebpf::runtime::jvm::Counters;

use super::classes;
use super::hotspot::{Code, Hotspot, Method, Scope};
use super::sightings::{Count, Found, Sighted, Sightings};
use crate::event::{Frame, Language, UnwindFailure};
use crate::stack::blame::Role;
use crate::stack::runtime::decoder::GeneratedFrame;
use crate::stack::runtime::script_frame::{KnownFrames, ScriptFrame};
use crate::stack::unwind::rule::{Base, Caller, Value};
use crate::stack::unwind::{Exit, StackCopy, Step, UnwindEnd};

/// A virtual thread's own frames end at this method. Those beyond it are its carrier's, and did not ask for its work.
const ENTERS_VIRTUAL_THREAD: &str = "jdk.internal.vm.Continuation.enterSpecial";

pub struct FrameReader {
    pub hotspot: Hotspot,
    pub counters: Counters,
    /// The counters' values for the stack that is being walked. Counters only rise, so no later stack has lower ones.
    class_count: Count,
    code_count: Count,
    methods: Sightings<Method>,
    code: Sightings<Code>,
}

/// The frame that is being decoded.
pub struct FrameContext<'a> {
    pub step: &'a Step<'a>,
    pub copy: &'a StackCopy,
    pub known_frames: &'a mut KnownFrames,
}

impl FrameContext<'_> {
    /// Reads a word of the stack, on which the stack's fingerprint then depends too.
    fn word(&self, address: u64) -> Option<u64> {
        let word = self.copy.word_at(address)?;
        self.copy.basis.borrow_mut().words.push(address);
        Some(word)
    }

    fn slot(&self, offset: i64) -> Option<u64> {
        self.word(self.step.registers.fp.checked_add_signed(offset)?)
    }
}

impl Sighted for Code {
    /// No two compilations share a `compile_id`. A stub has none, but only the size of its frame is used.
    fn never_returns(&self) -> bool {
        true
    }
}

impl Sighted for Method {
    /// Any other class can be unloaded, and be loaded again to the same address.
    fn never_returns(&self) -> bool {
        self.is_bootstrap && !classes::is_hidden(classes::parent(&self.name))
    }
}

impl FrameReader {
    /// The basic counters serve until `use_counters` is called.
    pub fn new(hotspot: Hotspot) -> Self {
        Self {
            counters: hotspot.basic_counters(),
            hotspot,
            class_count: Count::default(),
            code_count: Count::default(),
            methods: Sightings::default(),
            code: Sightings::default(),
        }
    }

    /// What was read so far is dated by other counters, and so is forgotten.
    pub fn use_counters(&mut self, counters: Counters) {
        self.counters = counters;
        self.methods = Sightings::default();
        self.code = Sightings::default();
    }

    /// Returns `None` if the frame cannot be read.
    pub fn decode(&mut self, context: &mut FrameContext<'_>) -> Option<GeneratedFrame> {
        self.take_counts(context.copy);
        let ip = context.step.registers.ip;
        let layout = &self.hotspot.layout.frames;
        if layout.interpreter.contains(&ip) {
            self.interpreted(context)
        } else if ip == layout.call_stub_return {
            Some(without_methods(self.leave_call_stub(context)?))
        } else {
            self.compiled(context)
        }
    }

    /// A stack lacks the note if the probes did not know the counters yet, and has zeros if their page was not resident.
    fn take_counts(&mut self, copy: &StackCopy) {
        let noted = copy.notes.first();
        for (index, count) in [&mut self.class_count, &mut self.code_count].into_iter().enumerate() {
            let value = noted.map(|note| note[index] as u32).filter(|&value| value >= count.value);
            *count = Count { value: value.unwrap_or(count.value), is_exact: value.is_some() };
            if !count.is_exact {
                copy.forbid_caching();
            }
        }
    }

    fn interpreted(&mut self, context: &mut FrameContext<'_>) -> Option<GeneratedFrame> {
        let layout = &self.hotspot.layout.frames;
        let caller = Caller {
            cfa: Value::stored_at(Base::FramePointer, layout.caller_sp),
            return_address: Value::stored_at(Base::FramePointer, 8),
            frame_pointer: Value::stored_at(Base::FramePointer, 0),
            is_signal_frame: false,
        };
        let bytecode = context.slot(layout.bytecode)?;
        let method = self.method(context.slot(layout.method)?)?;
        let mut scripts = Vec::new();
        push_frame(&mut scripts, &method, method.value.index_of(bytecode)?, context)?;
        Some(GeneratedFrame { scripts: scripts.into(), exit: Exit::By(caller) })
    }

    fn compiled(&mut self, context: &mut FrameContext<'_>) -> Option<GeneratedFrame> {
        let mut code = self.code(context.step.registers.ip)?;
        if let Code::Deoptimized { original_ip_offset, .. } = *code.value {
            let original = self.code(context.word(context.step.registers.sp.checked_add(original_ip_offset)?)?)?;
            code = Found { is_confirmed: code.is_confirmed && original.is_confirmed, ..original };
        }
        let (frame_bytes, scopes) = match &*code.value {
            Code::Compiled { frame_bytes, scopes, .. } => (*frame_bytes, &scopes[..]),
            Code::Stub { frame_bytes } => (*frame_bytes, &[][..]),
            Code::ReturnBarrier => {
                return Some(without_methods(Exit::End(UnwindEnd::Failed(UnwindFailure::VirtualThreadParked))));
            }
            Code::Deoptimized { .. } => return None,
        };
        let mut scripts = Vec::with_capacity(scopes.len());
        for &Scope { method, bytecode_index } in scopes {
            let method = self.method(method)?;
            if &*method.value.name == ENTERS_VIRTUAL_THREAD {
                return Some(without_methods(Exit::End(UnwindEnd::ThreadStart)));
            }
            let method = Found { is_confirmed: method.is_confirmed && code.is_confirmed, ..method };
            push_frame(&mut scripts, &method, bytecode_index, context)?;
        }
        // The frame ends like one with a frame pointer, although the register may hold anything.
        let caller = Caller { cfa: Value::sum(Base::StackPointer, frame_bytes as i64), ..Caller::BY_FRAME_POINTER };
        if !code.is_confirmed {
            context.copy.forbid_caching();
        }
        let exit = if code.is_confirmed { Exit::By(caller) } else { Exit::ByGuess(caller) };
        Some(GeneratedFrame { scripts: scripts.into(), exit })
    }

    /// The wrapper of the call lies further up the stack, and has saved the registers of the previous Java frame.
    fn leave_call_stub(&self, context: &FrameContext<'_>) -> Option<Exit> {
        let layout = &self.hotspot.layout.frames;
        let wrapper = context.slot(layout.call_wrapper)?;
        let saved = |offset: u64| {
            let address = wrapper.wrapping_add(offset);
            Value::stored_at(Base::FramePointer, address.wrapping_sub(context.step.registers.fp) as i64)
        };
        if context.word(wrapper.wrapping_add(layout.last_sp))? == 0 {
            return Some(Exit::End(UnwindEnd::ThreadStart));
        }
        // The JVM saves the address only where it is not the return address that lies below the frame.
        let has_saved_ip = context.word(wrapper.wrapping_add(layout.last_ip))? != 0;
        Some(Exit::By(Caller {
            cfa: saved(layout.last_sp),
            return_address: if has_saved_ip { saved(layout.last_ip) } else { Value::stored_at(Base::Cfa, -8) },
            frame_pointer: saved(layout.last_fp),
            is_signal_frame: false,
        }))
    }

    fn method(&mut self, address: u64) -> Option<Found<Method>> {
        let read = || Some((self.hotspot.method_at(address)?, self.hotspot.memory.half_word(self.counters.classes)?));
        let found = self.methods.find(address, self.class_count, read)?;
        // A collection rarely unloads a class, so a method that only the count of collections fails to confirm is kept.
        // After classes have really been unloaded, another method may lie at this address, so it is dropped.
        let counts_collections = self.counters.classes == self.hotspot.basic_counters().classes;
        (found.is_confirmed || counts_collections).then_some(found)
    }

    fn code(&mut self, address: u64) -> Option<Found<Code>> {
        let read = || Some((self.hotspot.code_at(address)?, self.hotspot.memory.half_word(self.counters.code)?));
        self.code.find(address, self.code_count, read)
    }
}

/// Returns the placeholder for a frame that cannot be read, at which the stack ends. That frame may be the one to
/// blame, so the placeholder counts as the application's.
pub fn unknown(context: &mut FrameContext<'_>) -> GeneratedFrame {
    context.copy.forbid_caching();
    let frame = context.known_frames.intern(Frame { approximate: true, ..blank_frame() }, Role::Application);
    GeneratedFrame {
        scripts: [frame].into(),
        exit: Exit::End(UnwindEnd::Failed(UnwindFailure::RuntimeFrameUnreadable)),
    }
}

fn without_methods(exit: Exit) -> GeneratedFrame {
    GeneratedFrame { scripts: Arc::default(), exit }
}

fn blank_frame() -> Frame {
    Frame { module: Some("java".into()), language: Language::Java, ..Frame::default() }
}

/// Adds the frame of a method, unless Java hides it. Returns `None` if the method has no such bytecode.
fn push_frame(
    scripts: &mut Vec<Arc<ScriptFrame>>,
    found: &Found<Method>,
    bytecode_index: u32,
    context: &mut FrameContext<'_>,
) -> Option<()> {
    let method = Some(&*found.value).filter(|method| method.contains(bytecode_index))?;
    if !found.is_confirmed {
        context.copy.forbid_caching();
    }
    let class = classes::parent(&method.name);
    if classes::is_hidden(class) {
        return Some(());
    }
    let line = method.line_at(bytecode_index);
    // A native method and a proxy have no line to show, so they leave the blame to their callers.
    let passes_on = method.is_native || (line.is_none() && classes::is_proxy(class));
    let runtime = method.is_bootstrap || classes::is_jdk(class) || passes_on;
    let frame = Frame {
        function: Some(method.name.clone()),
        file: Some(method.file.clone()),
        line,
        function_start: Some(method.first_line().unwrap_or(method.name_index.into())),
        approximate: !found.is_confirmed || context.step.is_guess,
        runtime,
        ..blank_frame()
    };
    scripts.push(context.known_frames.intern(frame, if runtime { Role::Runtime } else { Role::Application }));
    Some(())
}
