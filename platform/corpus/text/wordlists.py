"""The words by which sentences are split: abbreviations, and words that open a sentence."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


NEVER_LAST = words("""
    e.g E.g eg i.e I.e ie cf Cf c.f vs Vs v.s viz w.r.t wrt a.k.a aka resp approx incl ca
    Mr Mrs Ms Dr Prof St Mt Sen Gov Lt Col Sgt Capt
    Fig Figs fig figs Eq Eqs eq eqs Eqn Eqns eqn Ref Refs ref refs Thm Prop Cor Lem Def Sect Ch Chap Vol vol
""")
# These end a sentence only before a word that usually opens one: parts of journals' names, firms, months.
SELDOM_LAST = words("""
    al v pp ibid Ph.D Inc Ltd Corp Jr Bros Dept Univ Inst Gen Rep Ed Eds
    Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec
    Acad Adv Am Amer Anal Ann Annu Appl Arch Assoc Astron Astrophys Biol Bull Chem Comb Combin Comm Commun
    Comp Comput Condens Conf Contemp Cosmol Discr Dyn Eng Eur Europhys Exp Found Funct Geom Geophys Grav Ind
    Inf Instrum Int Intern Invent Jpn Let Lett Lond Mag Magn Mat Mater Math Mech Med Mem Meth Mod Mol Mon Nat
    Natl Not Nucl Numer Opt Philos Phys Probab Proc Prog Publ Quant Res Rev Sci Ser Soc Stat Statist Struct
    Suppl Symp Syst Technol Theo Theor Topol Trans Zh
""")
ABBREVIATIONS = NEVER_LAST | SELDOM_LAST
BEFORE_NUMBER = words("no No nos Nos sec Sec Tab App art Art p")
OPENERS = words("""
    A About Above According Across After Again All Along Also Although Among An And Another Any As At Based
    Because Before Below Besides Between Beyond Both But By Code Combined Compared Despite Due During Each
    Even Extensive Finally First For From Further Furthermore Given He Hence Her Here His How However I If In
    Indeed Instead It Its Last Lastly Later Let Like Many Meanwhile More Moreover Most Motivated Much My
    Nevertheless Next No None Notably Now On Once One Only Other Our Over Overall Previous Recent Results
    Second Several She Similar Since So Some Still Such That The Their Then There Therefore These They Third
    This Those Though Three Through Thus To Together Two Under Unlike Upon Using We What When Where Whereas
    Whether Which While Why With Within Without Yet You
""")
