//! `#[derive(Tree)]`.
//!
//! This crate is internal to `einloom` and pinned to its version: depend on `einloom` instead.
#![forbid(unsafe_code)]

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Field, Fields, LitStr, Member, WherePredicate, parse_macro_input, parse_quote};

/// Implements `Tree` for a struct or an enum whose fields are trees.
///
/// | On a field | Meaning |
/// |---|---|
/// | `#[tree(state)]` | Its tensors are not trained |
/// | `#[tree(static)]` | It is any `Clone + Debug + PartialEq` value without tensors. A change compiles again |
/// | `#[tree(flatten)]` | Its name is left out of paths, as is that of a variant's only unnamed field |
/// | `#[tree(rename = "name")]` | It has this name in paths |
#[proc_macro_derive(Tree, attributes(tree))]
pub fn derive_tree(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(mut input: DeriveInput) -> syn::Result<TokenStream> {
    let mut arms = Arms::default();
    match &input.data {
        Data::Struct(data) => arms.add(None, &data.fields)?,
        Data::Enum(data) => data.variants.iter().try_for_each(|it| arms.add(Some(&it.ident), &it.fields))?,
        Data::Union(_) => return Err(Error::new_spanned(&input.ident, "`Tree` cannot be derived for a union")),
    }
    let Arms { visits, mutations, packings, mut bounds } = arms;
    if input.generics.type_params().next().is_some() {
        bounds.push(parse_quote!(Self: ::core::clone::Clone));
        input.generics.make_where_clause().predicates.extend(bounds);
    }
    let (name, (parameters, arguments, conditions)) = (&input.ident, input.generics.split_for_impl());
    Ok(quote! {
        #[automatically_derived]
        impl #parameters ::einloom::Tree for #name #arguments #conditions {
            fn visit<'tree>(&'tree self, visitor: &mut ::einloom::Visitor<'_, 'tree>) {
                match *self { #(#visits)* }
            }

            fn for_each_mut<'tree>(&'tree mut self, visitor: &mut dyn ::core::ops::FnMut(&'tree mut ::einloom::Tensor)) {
                match *self { #(#mutations)* }
            }

            fn pack_layers(&mut self, visitor: ::einloom::nn::WeightFormat) -> ::einloom::Result<()> {
                match *self { #(#packings)* }
            }
        }
    })
}

/// The arms of the methods' matches, and what they ask of the fields' types.
#[derive(Default)]
struct Arms {
    visits: Vec<TokenStream>,
    mutations: Vec<TokenStream>,
    packings: Vec<TokenStream>,
    bounds: Vec<WherePredicate>,
}

impl Arms {
    /// Adds the arms of a variant, or else of the struct.
    fn add(&mut self, variant: Option<&syn::Ident>, fields: &Fields) -> syn::Result<()> {
        let (visitor, wraps) = (format_ident!("visitor"), variant.is_some() && fields.len() == 1);
        let (mut shared, mut unique, mut visits, mut mutations) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut packings = Vec::new();
        if let Some(variant) = variant.map(ToString::to_string) {
            visits.push(quote!(::einloom::Visitor::fixed(visitor, "variant", &#variant);));
        }
        for (index, (field, member)) in fields.iter().zip(fields.members()).enumerate() {
            // The type's span makes a missing implementation an error at the field.
            let (ty, span) = (&field.ty, field.ty.span());
            let (part, (kind, rename)) = (format_ident!("part_{index}", span = span), attributes(field)?);
            let (kind, name) = match (rename, &member) {
                (Some(name), _) => (kind, name),
                (None, Member::Named(name)) => (kind, name.unraw().to_string()),
                (None, Member::Unnamed(_)) if wraps && kind == Kind::Plain => (Kind::Flat, String::new()),
                (None, Member::Unnamed(_)) => (kind, index.to_string()),
            };
            shared.push(quote!(#member: ref #part));
            visits.push(match kind {
                Kind::Plain => quote_spanned!(span=> ::einloom::Visitor::field(#visitor, #name, #part);),
                Kind::State => quote_spanned!(span=> ::einloom::Visitor::state(#visitor, #name, #part);),
                Kind::Static => quote_spanned!(span=> ::einloom::Visitor::fixed(#visitor, #name, #part);),
                Kind::Flat => quote_spanned!(span=> ::einloom::Tree::visit(#part, #visitor);),
            });
            if kind == Kind::Static {
                self.bounds.push(parse_quote!(#ty: ::einloom::Static));
            } else {
                unique.push(quote!(#member: ref mut #part));
                mutations.push(quote_spanned!(span=> ::einloom::Tree::for_each_mut(#part, #visitor);));
                packings.push(quote_spanned!(span=> ::einloom::Tree::pack_layers(#part, #visitor)?;));
                self.bounds.push(parse_quote!(#ty: ::einloom::Tree));
            }
        }
        let path = variant.map_or_else(|| quote!(Self), |variant| quote!(Self::#variant));
        self.visits.push(quote!(#path { #(#shared,)* } => { #(#visits)* }));
        self.mutations.push(quote!(#path { #(#unique,)* .. } => { #(#mutations)* }));
        self.packings.push(quote!(#path { #(#unique,)* .. } => { #(#packings)* ::core::result::Result::Ok(()) }));
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    State,
    Static,
    Flat,
}

/// What a field's `#[tree(...)]` attributes say: its kind, and any new name.
fn attributes(field: &Field) -> syn::Result<(Kind, Option<String>)> {
    let (mut kind, mut rename) = (Kind::Plain, None);
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("tree")) {
        attribute.parse_nested_meta(|word| {
            match (word.path.require_ident()?.to_string().as_str(), kind, &rename) {
                ("state", Kind::Plain, _) => kind = Kind::State,
                ("static", Kind::Plain, _) => kind = Kind::Static,
                ("flatten", Kind::Plain, None) => kind = Kind::Flat,
                ("rename", _, None) if kind != Kind::Flat => rename = Some(word.value()?.parse::<LitStr>()?.value()),
                _ => return Err(word.error("a field takes `flatten` alone, or `state` or `static`, and a `rename`")),
            }
            Ok(())
        })?;
    }
    Ok((kind, rename))
}
