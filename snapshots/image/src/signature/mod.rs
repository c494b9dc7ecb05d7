//! What the debug information says about C functions, variables and types.

mod abi;
mod entry;
mod read;
mod read_types;
mod types;

use std::path::PathBuf;

use crate::Image;
pub use abi::{CallLayout, Passing, Register};
pub use types::{Member, Prototype, Type, TypeId, Types};

#[derive(Debug, thiserror::Error)]
pub enum SignatureError {
    #[error("it is not an ELF file")]
    Elf(#[from] object::Error),
    #[error("its debug information is damaged")]
    Dwarf(#[from] gimli::Error),
    #[error("its debug file cannot be read")]
    Read(#[from] std::io::Error),
    #[error("part of its debug information is in {0:?}, which is missing or from another build; install that file")]
    NoSupplement(PathBuf),
    #[error("its debug information is in .dwo files, which are not read; build it without -gsplit-dwarf")]
    Split,
}

/// What a function's local variables are placed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameBase {
    /// The stack pointer before the call.
    CallFrame,
    Rbp,
}

/// A variable or parameter that stays at one place in its function's frame.
#[derive(Clone, Copy, Debug)]
pub struct Local {
    pub offset: i64,
    pub ty: TypeId,
    pub is_parameter: bool,
}

/// A function that has code of its own.
#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub start: u64,
    pub end: u64,
    /// That range, and any cold parts.
    pub code: Vec<std::ops::Range<u64>>,
    /// The source file that was compiled, which may have included the definition.
    pub unit: PathBuf,
    pub prototype: Prototype,
    /// One for each parameter of the prototype.
    pub parameter_names: Vec<String>,
    pub frame_base: Option<FrameBase>,
    pub locals: Vec<Local>,
    /// The functions whose code the compiler has copied into it.
    pub inlined_calls: Vec<String>,
    /// The optimiser made it for some callers, and it need not take the parameters of its prototype.
    pub is_clone: bool,
    /// False if its unit names no type at all. With `-g1` none does, and every prototype then reads as `void f()`.
    pub has_types: bool,
}

/// A variable with a fixed address.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub offset: u64,
    pub ty: TypeId,
    pub unit: PathBuf,
    /// The function inside which it is declared `static`.
    pub owner: Option<String>,
    pub is_static: bool,
    /// How many bytes behind it are known to be unused.
    pub padding: u64,
}

/// A variable that a source file declares `extern`.
#[derive(Clone, Debug)]
pub struct External {
    pub name: String,
    pub ty: TypeId,
    pub unit: PathBuf,
}

#[derive(Clone, Debug, Default)]
pub struct Declarations {
    pub types: Types,
    /// Sorted by address.
    pub functions: Vec<Function>,
    /// Sorted by address.
    pub variables: Vec<Variable>,
    pub externals: Vec<External>,
    /// Functions that the compiler copied into their callers.
    pub inlined: Vec<String>,
}

impl Declarations {
    /// Empty if the file has no debug information.
    pub fn read(image: &Image) -> Result<Self, SignatureError> {
        read::declarations(image, Types::default())
    }

    /// The variables of another file, whose types are added to these.
    pub fn read_foreign_variables(&mut self, image: &Image) -> Result<Vec<Variable>, SignatureError> {
        let foreign = read::declarations(image, self.types.clone())?;
        self.types = foreign.types;
        Ok(foreign.variables)
    }

    pub fn function_at(&self, offset: u64) -> Option<&Function> {
        let after = self.functions.partition_point(|function| function.start <= offset);
        self.functions[..after].last().filter(|function| offset < function.end)
    }

    /// Whether the code at `offset` belongs to one of these functions.
    pub fn describes(&self, offset: u64) -> bool {
        self.functions.iter().flat_map(|function| &function.code).any(|code| code.contains(&offset))
    }

    pub fn variable_at(&self, offset: u64) -> Option<&Variable> {
        let after = self.variables.partition_point(|variable| variable.offset <= offset);
        self.variables[..after].last().filter(|variable| offset - variable.offset < self.types.size(variable.ty))
    }
}
