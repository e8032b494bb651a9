//! Says why a site has no line. Each cause has a remedy of its own, and `-g` is the remedy for only one of them.

use std::collections::BTreeSet;

use crate::event::{Frame, Gap, Language, Text};
use crate::ledger::Ledger;
use crate::report::{Site, Warning};

/// The runtimes whose scripts fdtrace cannot read, by the name of their program or library.
const UNREAD_RUNTIMES: [(&str, &str); 9] = [
    ("beam", "Erlang"),
    ("bun", "Bun"),
    ("deno", "Deno"),
    ("perl", "Perl"),
    ("php", "PHP"),
    ("php-cgi", "PHP"),
    ("php-fpm", "PHP"),
    ("pypy", "PyPy"),
    ("ruby", "Ruby"),
];

pub fn explain(ledger: &Ledger, shown: &[&Site], is_ebpf: bool) -> Vec<Warning> {
    let runtimes: BTreeSet<_> = shown.iter().filter_map(|site| unread_runtime_of(site)).collect();
    let mut warnings: Vec<_> =
        runtimes.into_iter().map(|runtime| Warning::RuntimeUnsupported { runtime: runtime.into() }).collect();
    let others: Vec<&Site> = shown.iter().copied().filter(|site| unread_runtime_of(site).is_none()).collect();
    warnings.extend(of_debug_information(ledger, &others));
    warnings.extend(of_generated_code(&others));
    if !is_ebpf && others.iter().any(|site| hook_could_give_line(site)) {
        warnings.push(Warning::LinesNeedHook);
    }
    warnings
}

fn modules_on_stacks(site: &Site) -> impl Iterator<Item = &Text> {
    site.stacks.iter().flat_map(|stack| &stack.frames).filter_map(|frame| frame.module.as_ref())
}

/// The whole stack is searched, because the blamed frame may lie in one of the runtime's extension modules.
fn unread_runtime_of(site: &Site) -> Option<&'static str> {
    modules_on_stacks(site).find_map(|module| unread_runtime_in(module))
}

/// Takes the name of a module, such as `php-fpm8.2` or `libruby-3.1.so.3.1`.
fn unread_runtime_in(module: &str) -> Option<&'static str> {
    let name = module.strip_prefix("lib").unwrap_or(module);
    let before_version = name.split(|character: char| character == '.' || character.is_ascii_digit()).next()?;
    let program = before_version.trim_end_matches('-');
    UNREAD_RUNTIMES.iter().find(|(known, _)| *known == program).map(|&(_, runtime)| runtime)
}

fn of_debug_information(ledger: &Ledger, shown: &[&Site]) -> Vec<Warning> {
    // An addon needs no lines of its own if the script that called it is known.
    let is_named = |site: &Site| site.package.is_some() && site.application_frame.is_some();
    let is_explained = |site: &Site| ledger.gaps.notes.iter().any(|gap| explains(gap, site));
    let modules: BTreeSet<_> = shown
        .iter()
        .filter(|site| !is_named(site) && !is_explained(site))
        .filter_map(|site| site.frame.as_ref())
        .filter(|frame| frame.line.is_none() && !frame.runtime)
        .filter_map(compiled_file)
        .collect();
    modules.into_iter().map(|module| Warning::NoLineNumbers { module }).collect()
}

/// Returns the file whose compiler decides whether `frame` has a line. Most scripts have no such compiler.
fn compiled_file(frame: &Frame) -> Option<Text> {
    match frame.language {
        Language::Java => frame.file.clone(),
        _ => frame.module.clone().filter(|_| !frame.is_script()),
    }
}

/// Whether `gap`, which has a warning of its own, is why `site` has no line.
fn explains(gap: &Gap, site: &Site) -> bool {
    match gap {
        Gap::OutOfDescriptors => true,
        Gap::SplitDwarfMissing { module } | Gap::ModuleReplaced { module } => {
            site.frame.as_ref().is_some_and(|frame| frame.module.as_ref() == Some(module))
        }
        Gap::NodeUnsupported { module, .. }
        | Gap::PythonUnsupported { module, .. }
        | Gap::RuntimeMissed { module }
        | Gap::MemoryUnreadable { module, .. } => modules_on_stacks(site).any(|on_stack| on_stack == module),
        // A call from Java passes through the JDK's libraries and generated code, and not through the JVM's own module.
        Gap::JvmUnsupported { .. } => {
            site.stacks.iter().flat_map(|stack| &stack.frames).any(|frame| frame.module.is_none())
        }
        _ => false,
    }
}

/// Without the hook, a call from JavaScript has no stack, or is blamed on Node's own or on generated machine code.
fn hook_could_give_line(site: &Site) -> bool {
    let Some(frame) = &site.frame else { return true };
    !frame.is_script() && frame.module.as_deref().is_none_or(|module| module == "node")
}

fn of_generated_code(shown: &[&Site]) -> Option<Warning> {
    let is_generated = |frame: &&Frame| frame.module.is_none() && !frame.runtime;
    let blamed: Vec<&Frame> = shown.iter().filter_map(|site| site.frame.as_ref()).filter(is_generated).collect();
    // The callers matter where the blamed frame has no line. One that was only guessed at may be no code at all.
    let callers = shown
        .iter()
        .filter(|site| site.frame.as_ref().is_some_and(|frame| frame.line.is_none()))
        .flat_map(|site| &site.stacks)
        .flat_map(|stack| &stack.frames)
        .filter(|frame| !frame.approximate)
        .filter(is_generated);
    if blamed.iter().copied().chain(callers).any(|frame| frame.function.is_none()) {
        Some(Warning::GeneratedCodeUnnamed)
    } else if !blamed.is_empty() {
        Some(Warning::PerfMapLacksLines)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runtime_is_known_by_its_whole_name_with_any_version() {
        let modules = ["bun", "beam.smp", "php-fpm8.2", "libruby-3.1.so.3.1", "libpypy3.9-c.so", "perl5.36.0"];
        assert_eq!(modules.map(unread_runtime_in), ["Bun", "Erlang", "PHP", "Ruby", "PyPy", "Perl"].map(Some));
        assert_eq!(["bundler", "libdenoise.so", "perlin", "php-gateway"].map(unread_runtime_in), [None; 4]);
    }
}
